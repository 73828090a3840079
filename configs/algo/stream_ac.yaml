# Stream AC(λ): deep streaming actor-critic, for continuous or discrete actions
defaults:
  - shared/stream@_here_
  - _self_

_target_: rltrace.algorithms.StreamAC
critic_lr: null # lr and kappa are the actor's
critic_kappa: null
entropy: 0.01
