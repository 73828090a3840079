# MOPO at its published size, for a GPU; add steps=3000000
defaults:
  - mopo
  - _self_

hidden: [256, 256]
lr: 1e-4
critic_lr: 3e-4
penalty: 1
horizon: 5
rollouts: 50000
every: 1000
eval_rounds: 50
