# A random nonlinear system with proxy variables; env.seed draws it
_target_: causalwm.envs.RandomSystem
states: 6
actions: 2
proxies: 3
noise: 0.05
seed: 0
max_steps: 5
