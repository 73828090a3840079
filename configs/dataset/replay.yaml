# All the steps of a soft actor-critic in env, until it was medium
_target_: causalwm.data.Replay
train_steps: 30000 # of the agent
seed: 0
