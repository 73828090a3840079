# A Gaussian ensemble for each variable, by maximum likelihood
defaults:
  - /algo/shared/model@_here_
  - _self_

_target_: causalwm.learners.Supervised
elites: 3
solve: true # add a linear path, and solve the last layer exactly
scaling: standard # or minmax, with absolute targets
