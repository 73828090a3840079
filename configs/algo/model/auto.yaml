# Orthogonal where the log's policy reacts to the state, otherwise supervised
defaults:
  - /algo/shared/model@_here_
  - _self_

_target_: causalwm.learners.Auto
elites: 3
