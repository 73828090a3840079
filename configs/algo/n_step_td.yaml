# n-step TD
defaults:
  - shared/prediction@_here_
  - _self_

_target_: rltrace.algorithms.NStepTD
n: 4
