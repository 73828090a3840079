# n-step Sarsa
defaults:
  - shared/control@_here_
  - _self_

_target_: rltrace.algorithms.NStepSarsa
n: 4
