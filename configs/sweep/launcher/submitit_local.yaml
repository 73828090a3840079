# @package hydra.launcher
timeout_min: 100000
stderr_to_stdout: true
