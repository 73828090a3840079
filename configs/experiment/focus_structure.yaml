# @package _global_
# FOCUS's structure table: each way to find a graph, against the true one
defaults:
  - /algo/graph@compare.focus.graph: refined
  - /algo/graph@compare.focus_few_rows.graph: refined
  - /algo/graph@compare.kci.graph: kci
  - /algo/graph@compare.paper.graph: paper
  - /algo/graph@compare.linear.graph: linear
  - /algo/graph@compare.everything.graph: everything
  - /algo/graph@compare.lncm.graph: lncm
  - /algo/graph@compare.dense.graph: none
  - /env@tasks.car.env: car
  - /env@tasks.pendulum.env: inverted_pendulum
  - /env@tasks.random_system.env: random_system
  - override /algo: null
  - override /env: null
  - override /dataset: random
  - _self_

seeds: 5
dataset:
  size: 50000 # so that the seeds draw different rows
algo:
  graph:
    rows: 5000 # for the search and for LNCM
    test_rows: 1000
compare:
  focus: &found
    _target_: causalwm.algorithms.Offline
    model: null
    graph: {rows: "${algo.graph.rows}", test_rows: "${algo.graph.test_rows}"}
  focus_few_rows:
    <<: *found
    graph: {rows: "${algo.graph.test_rows}", test_rows: "${algo.graph.test_rows}"}
  kci: &tested
    <<: *found
    graph: {rows: "${algo.graph.test_rows}"}
  paper: *tested
  linear: *tested
  everything: *tested
  lncm:
    <<: *found
    graph: {rows: "${algo.graph.rows}"}
  dense:
    <<: *found
    graph: {}
figure:
  name: focus_structure
  _target_: causalwm.evaluation.experiments.Table
  metrics: [graph_accuracy, graph_precision, graph_recall]
