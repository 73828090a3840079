# The same, wired as a Denoised MDP
defaults:
  - shared/latent@_here_
  - _self_

_target_: causalwm.algorithms.Denoised
