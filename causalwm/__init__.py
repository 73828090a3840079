"""The `tracewm` command line and its configs."""
