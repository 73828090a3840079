defaults:
  - _self_
  - algo: td_lambda
  - env: random_walk
  - dataset: null
  - experiment: null
  - optional sweep/launcher: ${hydra/launcher}
  - optional sweep/sweeper: ${hydra/sweeper}
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

steps: null
episodes: null
seed: 0
seeds: 1
device: auto
compile: auto
dtype: float32
threads: 1
checkpoint_seconds: 60
out: null
metric: null

hydra:
  output_subdir: null
  job:
    name: tracewm
  run:
    dir: .
  sweep:
    subdir: .
  callbacks:
    peek:
      _target_: causalwm.cli.train.Peek
  help:
    template: |
      usage: tracewm train [-m] [key=value ...]

        steps, episodes     each member's budget; by default the environment's usual one
        seed, seeds         the first seed, and how many
        device              auto, cpu or cuda
        compile             auto, true, tape or false
        out                 the run folder; repeat a command with its out to resume
        'algo.lam=[0,0.8]'  a list is a grid, trained as one population
        -m algo=a,b         commas are separate jobs
        hydra/launcher=joblib, or submitit_slurm, runs those side by side
        hydra/sweeper=optuna metric=return 'algo.lr=interval(0.1,1)' searches, with -m
        --config-dir FOLDER your own configs and modules
        --cfg job           print the config and stop; --hydra-help has Hydra's other flags

      tracewm list shows what algo=, env=, dataset= and experiment= accept.
      The config, in which null means the environment's usual value:

      $CONFIG
