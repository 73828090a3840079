# The same, penalised by the disagreement in Bellman targets
defaults:
  - mopo
  - _self_

uncertainty: mobile
penalty: 1
