"""The script that `bench` times: the demo's, with no limit on connections."""

from pyspider_like.demo import books


class Handler(books.Handler):
    crawl_config = {"host_concurrency": 0}
