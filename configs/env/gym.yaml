# Any Gymnasium environment, as in env=gym env.id=CartPole-v1
_target_: rltrace.envs.Gym
id: ???
max_steps: null # the registered limit
kwargs: {} # for gymnasium.make, as in +env.kwargs.is_slippery=false
