# The paper's procedure: KCI tests, cut at the largest gap
defaults:
  - kci
  - _self_

threshold: gap
