"""A small generated site on loopback, for a first crawl and for `bench`."""
