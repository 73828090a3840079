# The supervised model, trained further against two discriminators
defaults:
  - supervised
  - _self_

_target_: causalwm.learners.GALILEO
updates: 1000
every: 20 # updates in a round
rollouts: 256 # in each round
horizon: 10
generated: 1 # the strength of the term on generated rows
weighting: 1 # and of the discriminators' weights on logged rows
entropy: 1 # H, a logged row's weight without them
gamma: 0.9
lam: 0.95
kl: 0.1 # the trust region of a round
model_lr: 0.001
discriminator_lr: 0.003 # the critic's too
discriminator: [32, 32]
noise: 0.1 # on the next state that the discriminator sees, in units of its spread
blur: 0.5 # and in units of the model's deviation
