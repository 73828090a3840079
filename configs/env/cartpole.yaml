# CartPole-v1 as tensors, which is much faster than env=gym
_target_: rltrace.envs.CartPole
max_steps: 500
