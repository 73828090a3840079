# The ball's log, from a system whose slope is -1
defaults:
  - ball
  - _self_

_target_: causalwm.envs.Flip
