# @package _global_
# Five kinds of Sarsa(λ) trace on mountain car
defaults:
  - /algo@compare.true_online: true_online_sarsa
  - /algo@compare.replacing: sarsa_lambda
  - /algo@compare.clearing: sarsa_lambda
  - /algo@compare.accumulating: sarsa_lambda
  - /algo@compare.dutch: sarsa_lambda
  - override /algo: null
  - override /env: mountain_car
  - _self_

seeds: 100
episodes: 20
algo:
  lam: 0.9
  lr: [0.2, 0.4, 0.6, 0.8, 1.0, 1.2, 1.4, 1.6, 1.8, 2.0]
compare:
  true_online:
    lam: ${algo.lam}
    lr: ${algo.lr}
  replacing:
    trace: replacing
    lam: ${algo.lam}
    lr: ${algo.lr}
  clearing:
    trace: clearing
    lam: ${algo.lam}
    lr: ${algo.lr}
  accumulating:
    trace: accumulating
    lam: ${algo.lam}
    lr: ${algo.lr}
  dutch:
    trace: dutch
    lam: ${algo.lam}
    lr: ${algo.lr}
figure:
  name: fig_12_11
  _target_: rltrace.textbook.StepSizes
  xlabel: α × number of tilings (8)
  ylabel: Mountain car steps per episode,
  ylim: [240, 550]
  overlay: true
  titles:
    true_online: True online Sarsa(λ)
    replacing: Replacing traces
    clearing: Replacing, clearing other actions
    accumulating: Accumulating traces
    dutch: Dutch trace alone
