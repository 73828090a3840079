# @package _global_
# Models of medium MuJoCo data: their errors under policy shift, and their ranking of ten policies
defaults:
  - shared/learners
  - override /algo: null
  - override /env: null
  - override /dataset: shifted
  - _self_

seeds: 5
only: [supervised, galileo, no_weights, fqe]
algo:
  model:
    hidden: [64, 64]
    ensemble: 2
    weight_decay: 5e-6
compare:
  supervised: &two
    model: {elites: 2, solve: true}
  ipw: *two
  galileo:
    model: &tuned
      elites: 2
      solve: true
      model_lr: 0.002
      weighting: 3
      horizon: 40
      rollouts: 64
      gamma: 0.97
      discriminator: [64, 64]
  no_weights:
    model: {<<: *tuned, weighting: 0}
  fqe:
    _target_: causalwm.algorithms.FQE
    steps: 20000
tasks:
  half_cheetah: {env: {_target_: rltrace.envs.Gym, id: HalfCheetah-v5}}
  hopper: {env: {_target_: rltrace.envs.Gym, id: Hopper-v5}}
  walker: {env: {_target_: rltrace.envs.Gym, id: Walker2d-v5}}
figure:
  name: galileo_mujoco
  _target_: causalwm.evaluation.experiments.Table
  metrics:
    - replay_error
    - expert_error
    - replay_rollout_error
    - expert_rollout_error
    - value_gap
    - rank_correlation
    - regret
