# Medium data; a model is scored on the replay, on expert data, and by its values of ten policies
_target_: causalwm.data.Shifted
size: 50000 # steps
train_steps: 300000 # of the agent
seed: 0
test_size: 10000 # expert steps
horizon: 10 # of the multi-step error
gamma: 0.995 # of the policies' values
