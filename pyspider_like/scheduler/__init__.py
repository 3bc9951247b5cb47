"""The scheduler: the one writer of tasks, and the keeper of every limit."""
