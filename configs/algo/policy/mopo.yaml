# Soft actor-critic on short rollouts, penalised by the model's variance
defaults:
  - /algo/shared/sac@_here_
  - _self_

_target_: causalwm.policies.mopo.MOPO
critic_lr: 0.003
uncertainty: mopo # or mobile
penalty: 3
horizon: 25
rollouts: 200 # in each round
every: 250 # updates in a round
rounds: 5 # kept
real: 0.05 # the share of logged rows in a batch
eval_rounds: 16 # between points of the return's curve
