"""The data that every part shares. Imports nothing else of ours."""
