# The same at MOPO's published size, for a GPU
defaults:
  - supervised
  - _self_

steps: 200000
hidden: [200, 200, 200, 200]
sines: 0
ensemble: 7
elites: 5
batch: 256
lr: 0.001
beta: 0
solve: false
