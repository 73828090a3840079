# @package _global_
# The model learners, each alone in the pipeline. algo.model.* sets the keys that they share.
defaults:
  - /algo/shared/model@algo.model
  - /algo/model@compare.supervised.model: supervised
  - /algo/model@compare.ipw.model: ipw
  - /algo/model@compare.galileo.model: galileo
  - /algo/model@compare.no_weights.model: galileo
  - /algo/model@compare.orthogonal.model: orthogonal
  - /algo/model@compare.awrm_oracle.model: awrm_oracle
  - _self_

algo:
  model:
    updates: 1000 # GALILEO's
compare:
  supervised: &alone
    _target_: causalwm.algorithms.GALILEO
    model: &shared
      steps: ${algo.model.steps}
      hidden: ${algo.model.hidden}
      sines: ${algo.model.sines}
      ensemble: ${algo.model.ensemble}
      batch: ${algo.model.batch}
      lr: ${algo.model.lr}
      beta: ${algo.model.beta}
      weight_decay: ${algo.model.weight_decay}
  ipw: *alone
  galileo:
    <<: *alone
    model: &adversarial
      <<: *shared
      updates: ${algo.model.updates}
  no_weights:
    <<: *alone
    model: {<<: *adversarial, generated: 0, weighting: 0}
  orthogonal: *alone
  awrm_oracle: *alone
