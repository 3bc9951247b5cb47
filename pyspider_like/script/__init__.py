"""What user code touches, and the one path by which a callback is run."""
