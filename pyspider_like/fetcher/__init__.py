"""The fetcher: makes the requests."""
