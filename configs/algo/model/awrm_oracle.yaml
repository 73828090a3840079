# The supervised model on the worst of several simulated policies' data
defaults:
  - supervised
  - _self_

_target_: causalwm.learners.AWRMOracle
offsets: [-1, -0.5, 0, 0.5, 1] # from the logged action, in units of the task's reach
size: 10000 # rows for each
