defaults:
  - prediction@_here_
  - _self_

epsilon: null # the environment's
script: [] # actions to take first, whatever the policy
