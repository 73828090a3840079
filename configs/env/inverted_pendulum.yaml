# MuJoCo's InvertedPendulum-v5, with its true graph
_target_: causalwm.envs.InvertedPendulum
max_steps: null # the registered limit, 1,000
