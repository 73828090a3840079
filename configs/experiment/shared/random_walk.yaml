# @package _global_
seeds: 100
algo:
  lam: [0, 0.4, 0.8, 0.9, 0.95, 0.975, 0.99, 1]
  lr: [0, 0.01, 0.025, 0.04, 0.06, 0.08, 0.1, 0.13, 0.16, 0.2, 0.24, 0.28,
       0.32, 0.36, 0.4, 0.46, 0.52, 0.6, 0.68, 0.76, 0.82, 0.9, 1]
figure:
  _target_: rltrace.textbook.StepSizes
  titles:
    offline_lambda_return: Off-line λ-return
    n_step_td: n-step TD
    td_lambda: TD(λ)
    true_online_td: True online TD(λ)
  xlabel: α
  ylabel: RMS error at the end of an episode,
  ylim: [0.24, 0.55]
