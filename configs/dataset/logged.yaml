# A task's own biased log, drawn afresh for each seed; the default with env=ball and its kin
_target_: causalwm.data.Logged
size: null # steps
seed: 0
