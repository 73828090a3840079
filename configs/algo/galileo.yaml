# GALILEO: a model for what-ifs from a biased log, as in algo=galileo env=ball
defaults:
  - _self_
  - graph: none
  - model: galileo
  - policy: none

_target_: causalwm.algorithms.GALILEO
