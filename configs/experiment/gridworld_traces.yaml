# @package _global_
# What one episode teaches one-step Sarsa, 10-step Sarsa and Sarsa(λ)
defaults:
  - /algo@compare.one_step: n_step_sarsa
  - /algo@compare.ten_step: n_step_sarsa
  - /algo@compare.sarsa_lambda: sarsa_lambda
  - override /algo: null
  - override /env: gridworld
  - _self_

episodes: 1
algo:
  # 0 up, 1 right, 2 down, 3 left
  script: [1, 0, 1, 0, 1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 0, 0]
compare:
  one_step:
    n: 1
    script: ${algo.script}
  ten_step:
    n: 10
    script: ${algo.script}
  sarsa_lambda:
    lam: 0.9
    script: ${algo.script}
figure:
  name: gridworld_traces
  _target_: rltrace.textbook.GridworldTraces
  titles:
    one_step: One-step Sarsa
    ten_step: 10-step Sarsa
    sarsa_lambda: Sarsa(λ)
