# Emphatic TD(λ): off-policy prediction, with each update weighted by what leads to it
defaults:
  - td_lambda
  - _self_

_target_: rltrace.algorithms.EmphaticTD
trace: emphatic
