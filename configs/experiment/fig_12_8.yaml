# @package _global_
# True online TD(λ) against the off-line λ-return on the random walk
defaults:
  - shared/random_walk
  - /algo@compare.true_online_td: true_online_td
  - /algo@compare.offline_lambda_return: offline_lambda_return
  - override /algo: null
  - override /env: random_walk
  - _self_

compare:
  true_online_td:
    lam: ${algo.lam}
    lr: ${algo.lr}
  offline_lambda_return:
    lam: ${algo.lam}
    lr: ${algo.lr}
figure:
  name: fig_12_8
