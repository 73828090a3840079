# Stream Q(λ): deep streaming control with discrete actions
defaults:
  - shared/stream@_here_
  - shared/exploring@_here_
  - _self_

_target_: rltrace.algorithms.StreamQ
