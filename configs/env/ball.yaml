# A ball that a controller keeps near a line; its log hides the slope of 1
_target_: causalwm.envs.Ball
target: 62.5 # the logging policy's
exploration: 0.05
max_steps: 50
