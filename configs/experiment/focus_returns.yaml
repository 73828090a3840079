# @package _global_
# FOCUS's return table: two environments, three data sets, three methods
defaults:
  - /algo/model@algo.model: supervised
  - /algo/policy@algo.policy: mopo
  - /algo/graph@compare.focus.graph: refined
  - /algo/graph@compare.mopo.graph: none
  - /algo/graph@compare.lncm.graph: lncm
  - /env@tasks.car_random.env: car
  - /env@tasks.car_medium.env: car
  - /env@tasks.car_replay.env: car
  - /env@tasks.pendulum_random.env: inverted_pendulum
  - /env@tasks.pendulum_medium.env: inverted_pendulum
  - /env@tasks.pendulum_replay.env: inverted_pendulum
  - override /algo: null
  - override /env: null
  - _self_

seeds: 5
data:
  size: 10000
  train_steps: 30000
compare:
  focus: &pipeline
    _target_: causalwm.algorithms.Offline
    model: ${algo.model}
    policy: ${algo.policy}
  mopo: *pipeline
  lncm: *pipeline
tasks:
  car_random: &random
    dataset: {_target_: causalwm.data.Random, size: "${data.size}"}
  car_medium: &medium
    dataset: {_target_: causalwm.data.Medium, size: "${data.size}", train_steps: "${data.train_steps}"}
  car_replay: &replay
    dataset: {_target_: causalwm.data.Replay, train_steps: "${data.train_steps}"}
  pendulum_random: *random
  pendulum_medium: *medium
  pendulum_replay: *replay
figure:
  name: focus_returns
  _target_: causalwm.evaluation.experiments.Table
  metrics: [return, model_return, graph_accuracy]
