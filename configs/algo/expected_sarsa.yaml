# Expected Sarsa(λ): control, on-policy or with importance ratios
defaults:
  - tree_backup
  - _self_

_target_: rltrace.algorithms.ExpectedSarsa
