# @package _global_
# The action's slope on the ball, Flip and GNFC's nine settings, against its statistical limit
defaults:
  - shared/learners
  - override /algo: null
  - override /env: null
  - override /dataset: logged
  - _self_

seeds: 20
only: [supervised, orthogonal, ipw, galileo, no_weights]
tasks: # GNFC's e and p are in hundredths
  ball: {env: {_target_: causalwm.envs.Ball}}
  flip: {env: {_target_: causalwm.envs.Flip}}
  gnfc_100_100: {env: {_target_: causalwm.envs.GNFC, e: 1, p: 1}}
  gnfc_100_20: {env: {_target_: causalwm.envs.GNFC, e: 1, p: 0.2}}
  gnfc_100_5: {env: {_target_: causalwm.envs.GNFC, e: 1, p: 0.05}}
  gnfc_20_100: {env: {_target_: causalwm.envs.GNFC, e: 0.2, p: 1}}
  gnfc_20_20: {env: {_target_: causalwm.envs.GNFC, e: 0.2, p: 0.2}}
  gnfc_20_5: {env: {_target_: causalwm.envs.GNFC, e: 0.2, p: 0.05}}
  gnfc_5_100: {env: {_target_: causalwm.envs.GNFC, e: 0.05, p: 1}}
  gnfc_5_20: {env: {_target_: causalwm.envs.GNFC, e: 0.05, p: 0.2}}
  gnfc_5_5: {env: {_target_: causalwm.envs.GNFC, e: 0.05, p: 0.05}}
figure:
  name: galileo_slopes
  _target_: causalwm.evaluation.comparisons.Slopes
  metrics: [action_slope]
