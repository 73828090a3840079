# @package _global_
# Your own log: CSV, TSV, Parquet, npz or HDF5, as in dataset=file dataset.path=log.csv
defaults:
  - override /env: null

dataset:
  _target_: causalwm.data.File
  path: ???
  state: null # columns, as in 'dataset.state=[x,y]'
  action: null
  reward: null
  episode: null
  time: null
  terminated: null # a column, or true if every episode's last row is a true end
  truncated: null
  next_state: null # a column for each state
  categorical: null # numbers that are labels
  one_step: null # whether each row is a separate decision
  missing: refuse # or drop
  decimal: null # point or comma, where the file leaves it open
