# A trained soft actor-critic in env
_target_: causalwm.data.Expert
size: 10000 # steps
train_steps: 30000 # of the agent
seed: 0
