# Learned edge probabilities
_target_: causalwm.discovery.LNCM
rows: 5000
steps: 12000
lr: 0.02
sparsity: 0.1
