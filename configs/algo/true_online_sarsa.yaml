# True online Sarsa(λ), for linear value functions
defaults:
  - shared/control@_here_
  - _self_

_target_: rltrace.algorithms.TrueOnlineSarsa
lam: 0.9
