# Soft actor-critic with a replay buffer, for continuous or discrete actions
defaults:
  - shared/sac@_here_
  - _self_

_target_: causalwm.algorithms.SAC
warmup: 1000 # steps of random actions
buffer: 200000 # steps kept
