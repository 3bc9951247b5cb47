"""The HTTP client that pycurl provides."""
