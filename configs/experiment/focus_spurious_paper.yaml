# @package _global_
# The same with MOPO's published model and a million rows, for a GPU
defaults:
  - focus_spurious
  - override /algo/model@algo.model: paper
  - _self_

dataset:
  size: 1000000
