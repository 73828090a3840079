# @package _global_
# FOCUS's Theorem 2: model errors against the relatedness, number and density of spurious variables
defaults:
  - /algo/model@algo.model: supervised
  - /algo/graph@compare.focus.graph: refined
  - /algo/graph@compare.dense.graph: none
  - /algo/graph@compare.oracle.graph: oracle
  - override /algo: null
  - override /env: spurious
  - override /dataset: random
  - _self_

seeds: 5
only: [focus, dense]
compare:
  focus: &pipeline
    _target_: causalwm.algorithms.Offline
    model: ${algo.model}
    policy: null
  dense: *pipeline
  oracle: *pipeline
tasks:
  usual: {only: [focus, dense, oracle]}
  related_50: {env: {relatedness: 0.5}}
  related_90: {env: {relatedness: 0.9}}
  related_999: {env: {relatedness: 0.999}}
  count_0: {env: {count: 0}}
  count_2: {env: {count: 2}}
  count_8: {env: {count: 8}}
  car_99: {env: {base: &car {_target_: causalwm.envs.Car, max_steps: 50}}}
  car_999: {env: {base: *car, relatedness: 0.999}}
  car_9999: {env: {base: *car, relatedness: 0.9999}}
  extra_25: {only: [oracle], compare: {oracle: {graph: {extra: 0.25}}}}
  extra_50: {only: [oracle], compare: {oracle: {graph: {extra: 0.5}}}}
  extra_100: {only: [oracle], compare: {oracle: {graph: {extra: 1}}}}
figure:
  name: focus_spurious
  _target_: causalwm.evaluation.experiments.Trends
  metrics: [shifted_error, value_error]
  series:
    relatedness: {related_50: 0.5, related_90: 0.9, usual: 0.99, related_999: 0.999}
    relatedness, on the car: {car_99: 0.99, car_999: 0.999, car_9999: 0.9999}
    spurious variables: {count_0: 0, count_2: 2, usual: 4, count_8: 8}
    share of the false edges unmasked: {usual: 0, extra_25: 0.25, extra_50: 0.5, extra_100: 1}
