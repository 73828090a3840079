# Uniformly random actions in env
_target_: causalwm.data.Random
size: 10000 # steps
seed: 0
