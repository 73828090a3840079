# Watkins' Q(λ): off-policy control, which cuts the trace at an exploratory action
defaults:
  - sarsa_lambda
  - _self_

_target_: rltrace.algorithms.WatkinsQ
