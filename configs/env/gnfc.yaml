# General negative feedback control, with a log that seldom explores
_target_: causalwm.envs.GNFC
e: 0.2 # how far it explores
p: 0.2 # how often
dimensions: 1
max_steps: 50
