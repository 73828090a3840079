# @package _global_
# A Minari data set on this machine, as in dataset=minari dataset.id=D4RL/door/human-v2
defaults:
  - override /env: null

dataset:
  _target_: causalwm.data.Minari
  id: null
  path: "" # its folder, in place of the id
  state: null # some of s0, s1, …; by default all
  action: null
  categorical: null
  missing: refuse # or drop
