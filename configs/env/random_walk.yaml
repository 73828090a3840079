# A row of 19 states with rewards -1 and +1 at its ends
_target_: rltrace.envs.RandomWalk
states: 19
max_steps: 1000
