"""Putting the components together, from settings."""
