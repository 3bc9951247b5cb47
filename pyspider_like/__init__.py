"""A crawl framework in the style of pyspider."""

__version__ = "0.1.0"
