# Tree-Backup(λ): off-policy control without importance ratios
defaults:
  - sarsa_lambda
  - _self_

_target_: rltrace.algorithms.TreeBackup
target_epsilon: null # of the policy that is learned; by default epsilon
