"""From a script's source to a handler that is ready to run."""
