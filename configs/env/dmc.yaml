# dm_control from states, as in env=dmc env.id=cheetah-run
_target_: rltrace.envs.DMC
id: ???
max_steps: 1000
