"""Building the components from settings, and running them as coroutines, threads or subprocesses."""
