steps: 4000
hidden: [32, 32]
sines: 0.5 # the share of hidden units; the others are Swish
ensemble: 5
batch: 128
lr: 0.03
beta: 1 # 0 is the plain likelihood; 1 fits the mean as least squares does
weight_decay: 5e-5
