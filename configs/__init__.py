"""Hydra configs, installed as `causalwm.configs`."""
