# True online TD(λ), for linear value functions
defaults:
  - shared/prediction@_here_
  - _self_

_target_: rltrace.algorithms.TrueOnlineTD
lam: 0.8
