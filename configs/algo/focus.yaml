# FOCUS: a causal graph, masked dynamics and a policy, from a data set
defaults:
  - _self_
  - graph: refined
  - model: supervised
  - policy: mopo

_target_: causalwm.algorithms.FOCUS
