# @package algo
# Stop after the model
policy: null
