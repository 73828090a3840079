epsilon: 0.01 # the last; it falls from 1
explore_steps: null # over which it falls: a fifth of the run's first budget
explore_episodes: null # instead; the default where the budget is in episodes
