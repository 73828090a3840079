# @package _global_
# A saved data set, as in dataset=file dataset.path=hopper.npz; env is then optional
defaults:
  - override /env: null

dataset:
  _target_: causalwm.data.File
  path: ???
