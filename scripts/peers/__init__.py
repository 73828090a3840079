"""What each method is timed against."""
