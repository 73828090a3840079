# @package _global_
# Thornton's real trial of cash incentives, subsampled with a bias; it has no env
defaults:
  - override /env: null

dataset:
  _target_: causalwm.data.Thornton
  size: 600 # people
  bias: 20
