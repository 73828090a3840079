# Ablation: partial correlation in place of KCI
defaults:
  - kci
  - _self_

test: linear
