# Four hidden blocks behind a nonlinear mix, for IFactor; env.seed draws the system
_target_: causalwm.envs.FactoredSynthetic
seed: 0
max_steps: 50
