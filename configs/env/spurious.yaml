# Another env with spurious variables, as in env=spurious env.base=car
defaults:
  - /env@base: inverted_pendulum
  - _self_

_target_: causalwm.envs.Spurious
count: 4
relatedness: 0.99
max_steps: null # the base's
