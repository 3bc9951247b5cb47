"""How components run: the worker loop, and the supervisor."""
