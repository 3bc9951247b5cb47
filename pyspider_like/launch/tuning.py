"""Interpreter settings for a process that is ours alone."""

import gc


def tune_process() -> None:
    # A crawl makes many objects and few cycles. At the default threshold, collecting takes a tenth of the time.
    gc.set_threshold(50_000, 20, 20)
