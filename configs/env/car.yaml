# Toy Car Driving: steer to a goal; its velocity is a proxy of its heading and speed
_target_: causalwm.envs.Car
max_steps: 50
noise: 0.01
