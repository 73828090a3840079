# The supervised model, weighted by inverse propensities
defaults:
  - supervised
  - _self_

_target_: causalwm.learners.IPW
floor: 0.05 # of a weight
ceiling: 1 # GALILEO's authors have 20
