# dm_control, as in env=dmc env.id=cheetah-run; from states unless pixels or a distractor is set
_target_: rltrace.envs.DMC
id: ???
pixels: false
distractor: none # video, video_sensor or video_jitter
videos: null # a folder of backgrounds; generated if there is none
shadows: false
repeat: null # frames in a step
max_steps: null # 1,000 frames
