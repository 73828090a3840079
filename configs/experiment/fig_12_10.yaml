# @package _global_
# Sarsa(λ) against n-step Sarsa on mountain car
defaults:
  - /algo@compare.sarsa_lambda: sarsa_lambda
  - /algo@compare.n_step_sarsa: n_step_sarsa
  - override /algo: null
  - override /env: mountain_car
  - _self_

seeds: 100
episodes: 50
algo:
  lam: [0, 0.68, 0.84, 0.92, 0.96, 0.98, 0.99]
  lr: [0.2, 0.4, 0.6, 0.8, 1.0, 1.2, 1.4, 1.6, 1.8]
compare:
  sarsa_lambda:
    trace: replacing
    lam: ${algo.lam}
    lr: ${algo.lr}
  n_step_sarsa:
    n: [1, 2, 4, 8, 16]
    lr: ${algo.lr}
figure:
  name: fig_12_10
  _target_: rltrace.textbook.StepSizes
  xlabel: α × number of tilings (8)
  ylabel: Mountain car steps per episode,
  ylim: [170, 300]
  titles:
    sarsa_lambda: Sarsa(λ) with replacing traces
    n_step_sarsa: n-step Sarsa
