# @package hydra.launcher
cpus_per_task: ${threads}
timeout_min: 240
max_num_timeout: 100 # at its time limit, a job saves and is requeued
stderr_to_stdout: true
