gamma: 0.99
lam: 0.8
hidden: [128, 128] # for images, a convolution takes the place of the first
filters: 16 # of that convolution; 0 flattens images instead
sparsity: null # the share of weights that start at zero: 0.95 with the bounded step, else 0.9
sparse_over: null # agent with the bounded step, else unit
