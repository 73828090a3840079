# @package _global_
# Baird's counterexample: off-policy TD(λ) diverges, and GTD(λ) does not
defaults:
  - /algo@compare.td_lambda: td_lambda
  - /algo@compare.gtd_lambda: gtd_lambda
  - override /algo: null
  - override /env: baird
  - _self_

seeds: 100
episodes: 100
algo:
  lam: [0, 0.3]
  lr: 0.003
compare:
  td_lambda:
    lam: ${algo.lam}
    lr: ${algo.lr}
  gtd_lambda:
    lam: ${algo.lam}
    lr: ${algo.lr}
figure:
  name: baird
  _target_: rltrace.textbook.ErrorCurves
  titles:
    td_lambda: Off-policy TD(λ)
    gtd_lambda: GTD(λ)
