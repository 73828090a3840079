# Stream TD(λ): deep streaming prediction
defaults:
  - shared/stream@_here_
  - _self_

_target_: rltrace.algorithms.StreamTD
target: null # the policy to evaluate, as a probability for each action; by default the random one
