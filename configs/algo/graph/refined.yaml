# KCI tests, then a search on held-out error
defaults:
  - kci
  - _self_

_target_: causalwm.discovery.Refined
rows: 5000
test_rows: 1000
cost: 0.03 # the share of the error that a parent must remove
widest: 30 # inputs, past which only the additive test is used
