# The environment's true graph
_target_: causalwm.discovery.Oracle
extra: 0 # the share of the absent edges to add
