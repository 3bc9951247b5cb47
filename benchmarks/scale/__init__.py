"""The scheduler alone: with a large backlog, and on each database."""
