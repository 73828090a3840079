# CartPole beside a second cart and a light, as a vector or with env.pixels=true
_target_: causalwm.envs.DistractorCartPole
pixels: false
max_steps: 200
