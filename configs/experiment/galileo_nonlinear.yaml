# @package _global_
# The learners on curved responses: a confounded system, three doses, allowances and a real trial
defaults:
  - shared/learners
  - override /algo: null
  - override /env: null
  - _self_

seeds: 10
data:
  size: null # each task's usual number of rows
only: [supervised, orthogonal, ipw, galileo, no_weights, awrm_oracle]
tasks:
  confounded:
    env: {_target_: causalwm.envs.Confounded}
    dataset: &logged {_target_: causalwm.data.Logged, size: "${data.size}"}
  doses_0: {env: {_target_: causalwm.envs.Doses, treatment: 0}, dataset: *logged}
  doses_1: {env: {_target_: causalwm.envs.Doses, treatment: 1}, dataset: *logged}
  doses_2: {env: {_target_: causalwm.envs.Doses, treatment: 2}, dataset: *logged}
  allowance: {env: {_target_: causalwm.envs.Allowance}, dataset: *logged}
  thornton:
    dataset: {_target_: causalwm.data.Thornton}
    only: [supervised, orthogonal, ipw, galileo, no_weights]
figure:
  name: galileo_nonlinear
  _target_: causalwm.evaluation.experiments.Table
  metrics: [counterfactual_error, mise, mmse, aucc, curve_error]
