# QRC(λ): deep streaming Q(λ) with a gradient correction
defaults:
  - shared/deep@_here_
  - shared/exploring@_here_
  - _self_

_target_: rltrace.algorithms.QRC
lr: 1e-4
aux_lr: 1e-5 # the second network's
regularise: 1.0 # its weight decay
