# IFactor: a world model in four blocks, and a policy that sees the two rewarded ones
defaults:
  - shared/latent@_here_
  - _self_

_target_: causalwm.algorithms.IFactor
