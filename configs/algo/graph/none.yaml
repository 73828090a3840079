# Every edge
_target_: causalwm.discovery.Dense
