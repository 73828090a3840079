# GTD(λ): off-policy prediction that is stable with linear features
defaults:
  - shared/prediction@_here_
  - _self_

_target_: rltrace.algorithms.GTD
lam: null # 0.8; off-policy, this and the usual lr are divided by the largest ratio
aux_lr: null # the second weights' step size; by default lr
target: null # the policy to evaluate, as a probability for each action; by default the random one
