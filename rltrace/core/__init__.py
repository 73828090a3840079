"""What every run needs. Nothing is imported here, so that light commands start fast."""
