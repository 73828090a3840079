# IFactor without its mutual-information terms
defaults:
  - shared/latent@_here_
  - _self_

_target_: causalwm.algorithms.IFactorNoMI
