# @package hydra.sweeper
direction: null # the metric's own
sampler:
  seed: 0 # so a repeated search draws the same trials, and finds them finished
