"""Each host's queued tasks, limits and failures."""
