# Pendulum-v1 as tensors, which is much faster than env=gym
_target_: rltrace.envs.Pendulum
max_steps: 200
