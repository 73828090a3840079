defaults:
  - deep@_here_
  - _self_

optimizer: bounded # bounded, obgd, adaptive_obgd or intentional
lr: null # the optimizer's usual one
kappa: null # for the two ObGDs: 2, or 3 for an actor
decay_steps: null # over which the step sizes fall to a twentieth; by default they stay
