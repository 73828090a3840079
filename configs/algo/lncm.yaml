# LNCM: the same pipeline under a graph of learned edge probabilities
defaults:
  - _self_
  - graph: lncm
  - model: supervised
  - policy: mopo

_target_: causalwm.algorithms.LNCM
