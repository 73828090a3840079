# MOPO: the same pipeline with no mask
defaults:
  - _self_
  - graph: none
  - model: supervised
  - policy: mopo

_target_: causalwm.algorithms.MOPO
