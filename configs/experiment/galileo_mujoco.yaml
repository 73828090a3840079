# @package _global_
# Models of medium MuJoCo data: their errors under policy shift, and their ranking of ten policies
defaults:
  - shared/learners
  - override /algo: null
  - override /env: null
  - override /dataset: shifted
  - _self_

seeds: 3
only: [supervised, galileo, no_weights, fqe]
algo:
  model:
    hidden: [64, 64]
    ensemble: 2
compare:
  supervised: &two
    model: {elites: 2}
  ipw: *two
  galileo: *two
  no_weights: *two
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
