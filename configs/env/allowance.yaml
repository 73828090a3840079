# Allowances for couriers, with a held-out randomised trial
_target_: causalwm.envs.Allowance
exploration: 0.03
max_steps: 8
