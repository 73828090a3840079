"""dm_control behind Gymnasium's interface. Worker processes import this, so it needs no PyTorch."""
