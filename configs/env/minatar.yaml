# A MinAtar game, as in env=minatar env.id=breakout; needs the minatar extra
_target_: rltrace.envs.MinAtar
id: ???
max_steps: null
