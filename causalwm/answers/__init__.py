"""What a run can say with no simulator: what-ifs, how far to trust them, and a policy's value."""
