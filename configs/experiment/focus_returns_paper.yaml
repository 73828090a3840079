# @package _global_
# The same at MOPO's published sizes, for a GPU
defaults:
  - focus_returns
  - override /algo/model@algo.model: paper
  - override /algo/policy@algo.policy: paper
  - _self_

steps: 3000000
data:
  size: 1000000
