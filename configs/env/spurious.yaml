# Another env with spurious variables, as in env=spurious env.base=inverted_pendulum
defaults:
  - /env@base: car
  - _self_

_target_: causalwm.envs.Spurious
count: 6
relatedness: 0.99
max_steps: null # the base's
