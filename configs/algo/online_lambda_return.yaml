# Online λ-return: redoes the episode at every step
defaults:
  - shared/prediction@_here_
  - _self_

_target_: rltrace.algorithms.OnlineLambdaReturn
lam: 0.8
