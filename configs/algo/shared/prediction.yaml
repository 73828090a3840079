lr: null # by value function: table 0.1, tiles 0.3 (as α × tilings), linear 0.01, mlp 5e-4
gamma: null # the environment's
value: null # table, tiles, linear or mlp; chosen from the observations
tilings: 8
tiles: 8
hidden: [64, 64]
