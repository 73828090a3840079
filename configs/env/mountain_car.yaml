# The textbook's mountain car, with a limit of 5,000 steps
_target_: rltrace.envs.MountainCar
max_steps: 5000
