# Ablation: KCI given the other next-state variables too
defaults:
  - kci
  - _self_

condition: everything
