# null is the usual value for the task: docs/ifactor.md lists them
warmup: null # steps of random actions
pretrain: null # updates of the model alone
restarts: null # models in that stage; the lowest held-out loss goes on
envs: null # copies of the environment for each member
updates: null # for each step that they take together
buffer: null # steps kept
explore: null # the share of random actions
eval_episodes: null

wiring: null # factored, separate, denoised or single
latent: null # the sizes of the four blocks
memory: null # recurrent units in each; 0 for none
hidden: null
decode_memory: null
same_units: null
min_std: null
patch: null
channels: null
blobs: null
code: null

picture_weight: null
obs_weight: null
reward_weight: null
continue_weight: null
beta1: null
beta2: null
beta3: null
beta4: null
balance: null
free_nats: null
mi_reward: null
mi_action: null
mi_start: null
lr: null
lr_decay: null
batch: null
length: null
context: null

policy_hidden: null
horizon: null
starts: null
temperature: null
gamma: null
lam: null
entropy: null
actor_lr: null
critic_lr: null
anneal: null
