# Residual on residual, cross-fitted, with a curved response that depends on the state
defaults:
  - /algo/shared/model@_here_
  - _self_

_target_: causalwm.learners.Orthogonal
curves: 6 # sines of each action
