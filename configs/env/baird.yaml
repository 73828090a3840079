# Baird's counterexample, on which off-policy TD diverges
_target_: rltrace.envs.Baird
max_steps: 100
