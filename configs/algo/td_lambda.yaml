# TD(λ): values of the random policy, or off-policy of a target
defaults:
  - shared/prediction@_here_
  - _self_

_target_: rltrace.algorithms.TD
lam: 0.8
trace: accumulating # accumulating, replacing, clearing, dutch or emphatic
target: null # the policy to evaluate, as a probability for each action; by default the random one
