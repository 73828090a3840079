# TD(λ): values of the random policy
defaults:
  - shared/prediction@_here_
  - _self_

_target_: rltrace.algorithms.TD
lam: 0.8
trace: accumulating # accumulating, replacing, clearing or dutch
