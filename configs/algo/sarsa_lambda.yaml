# Sarsa(λ): control with discrete actions
defaults:
  - shared/control@_here_
  - _self_

_target_: rltrace.algorithms.Sarsa
lam: 0.9
trace: null # accumulating, replacing, clearing or dutch; replacing where features are binary
