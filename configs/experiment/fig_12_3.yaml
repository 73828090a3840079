# @package _global_
# Off-line λ-return against n-step TD on the random walk
defaults:
  - shared/random_walk
  - /algo@compare.offline_lambda_return: offline_lambda_return
  - /algo@compare.n_step_td: n_step_td
  - override /algo: null
  - override /env: random_walk
  - _self_

compare:
  offline_lambda_return:
    lam: ${algo.lam}
    lr: ${algo.lr}
  n_step_td:
    n: [1, 2, 4, 8, 16, 32, 64, 128, 256, 512]
    lr: ${algo.lr}
figure:
  name: fig_12_3
