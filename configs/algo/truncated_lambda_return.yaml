# The λ-return cut off after n steps
defaults:
  - shared/prediction@_here_
  - _self_

_target_: rltrace.algorithms.TruncatedLambdaReturn
lam: 0.8
n: 10
