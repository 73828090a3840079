# @package hydra.launcher
n_jobs: -1 # as many as the cores allow, at `threads` each
batch_size: 1
pre_dispatch: n_jobs
