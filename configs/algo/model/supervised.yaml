# A Gaussian ensemble for each variable, by maximum likelihood
defaults:
  - /algo/shared/model@_here_
  - _self_

_target_: causalwm.learners.Supervised
elites: 3
solve: null # a linear path and an exact last layer: true, except on our own agents' data
scaling: standard # or minmax, with absolute targets
