# @package _global_
# TD(λ) against the off-line λ-return on the random walk
defaults:
  - shared/random_walk
  - /algo@compare.td_lambda: td_lambda
  - /algo@compare.offline_lambda_return: offline_lambda_return
  - override /algo: null
  - override /env: random_walk
  - _self_

compare:
  td_lambda:
    lam: ${algo.lam}
    lr: ${algo.lr}
  offline_lambda_return:
    lam: ${algo.lam}
    lr: ${algo.lr}
figure:
  name: fig_12_6
