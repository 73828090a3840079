"""Users' files and frames, read into a `Dataset`. Their libraries load only when one is read."""
