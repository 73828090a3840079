defaults:
  - _self_
  - algo: td_lambda
  - env: random_walk
  - dataset: null
  - experiment: null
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

hydra:
  output_subdir: null
  run:
    dir: ${oc.env:TRACEWM_SCRATCH}
  sweep:
    dir: ${oc.env:TRACEWM_SCRATCH}
  help:
    template: |
      usage: tracewm train [-m] [key=value ...]

        steps, episodes     each member's budget; by default the environment's usual one
        seed, seeds         the first seed, and how many
        device              auto, cpu or cuda
        compile             auto, true or false
        out                 the run folder; repeat a command with its out to resume
        'algo.lam=[0,0.8]'  a list is a grid, trained as one population
        -m algo=a,b         commas are separate jobs
        --cfg job           print the config and stop; --hydra-help has Hydra's other flags

      tracewm list shows what algo=, env=, dataset= and experiment= accept.
      The config, in which null means the environment's usual value:

      $CONFIG
