# An open grid with one goal
_target_: rltrace.envs.Gridworld
rows: 8
columns: 10
origin: [4, 1] # row and column, from the top left
goal: [4, 6]
max_steps: 1000
