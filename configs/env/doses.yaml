# TCGA-style dose responses on generated patients
_target_: causalwm.envs.Doses
treatment: 0 # 0, 1 or 2
bias: 2 # 1 is a uniform dose
genes: 20
seed: 0
