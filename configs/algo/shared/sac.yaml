hidden: [64, 64]
batch: 256
lr: 0.001 # the actor's and the temperature's
critic_lr: 0.001
tau: 0.005
gamma: null
