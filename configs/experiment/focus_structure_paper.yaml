# @package _global_
# The same from the paper's million samples, for a GPU
defaults:
  - focus_structure
  - _self_

dataset:
  size: 1000000
algo:
  graph:
    rows: 1000000
    test_rows: 5000
compare:
  lncm:
    graph: {steps: 100000}
