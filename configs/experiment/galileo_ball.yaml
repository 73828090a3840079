# @package _global_
# GALILEO's ball: a short fit with the wrong sign, beside three learners that get it right
defaults:
  - shared/learners
  - /algo/model@compare.short_fit.model: supervised
  - override /algo: null
  - override /env: ball
  - _self_

seeds: 5
only: [short_fit, supervised, galileo, awrm_oracle]
compare:
  short_fit:
    _target_: causalwm.algorithms.GALILEO
    model:
      scaling: minmax
      solve: false
      steps: 2000
      batch: 256
      lr: 0.003
      sines: 0
      weight_decay: 0
      ensemble: 1
      elites: 1
figure:
  name: galileo_ball
  _target_: causalwm.evaluation.comparisons.Responses
  metrics: [action_slope, counterfactual_error, prediction_error]
  labels:
    short_fit: supervised, with the authors' scaling and a short fit
    supervised: supervised, converged
    galileo: GALILEO
    awrm_oracle: AWRM-oracle
