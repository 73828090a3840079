# The same world model and policy with one block, in the manner of Dreamer
defaults:
  - shared/latent@_here_
  - _self_

_target_: causalwm.algorithms.Dreamer
