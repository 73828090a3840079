# A soft actor-critic halfway to its expert return in env
_target_: causalwm.data.Medium
size: 10000 # steps
train_steps: 30000 # of the agent
seed: 0
