# A curved effect that depends on the state, logged under a nonlinear policy
_target_: causalwm.envs.Confounded
exploration: 0.1
max_steps: 20
