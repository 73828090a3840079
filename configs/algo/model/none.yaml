# @package algo
# Stop after the graph
model: null
