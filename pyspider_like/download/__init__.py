"""Download lists of URLs to files, with no queues and no database."""

from pyspider_like.download.downloader import NO_LIMIT, RANDOM_TIME, Counts, add_task, get_list, get_one
from pyspider_like.download.task import Download, DownloadError

__all__ = [
    "NO_LIMIT",
    "RANDOM_TIME",
    "Counts",
    "Download",
    "DownloadError",
    "add_task",
    "get_list",
    "get_one",
]
