# Off-line λ-return: updates once an episode is over
defaults:
  - shared/prediction@_here_
  - _self_

_target_: rltrace.algorithms.OfflineLambdaReturn
lam: 0.8
