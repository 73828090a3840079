# Stream AC(λ): deep streaming actor-critic, for continuous or discrete actions
_target_: rltrace.algorithms.StreamAC
gamma: 0.99
lam: 0.8
lr: 1e-4 # the actor's
critic_lr: 2e-4
entropy: 0.01
hidden: [128, 128]
sparsity: 0.95
