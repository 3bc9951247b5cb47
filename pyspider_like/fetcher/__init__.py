"""The fetcher, and the HTTP transport behind it."""
