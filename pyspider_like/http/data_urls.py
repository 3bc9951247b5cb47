"""`data:` URLs, which scripts use for tasks that need no server."""

from pyspider_like.model.page import Page, failed_page
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Task


def read_data_url(task: Task) -> Page:
    from w3lib.url import parse_data_uri

    header, comma, data = task.url.partition("#")[0].partition(",")
    try:
        # Browsers take `text/html; charset=utf-8`, with its space.
        media_type, parameters, body = parse_data_uri(header.replace(" ", "") + comma + data)
    except ValueError as error:
        return failed_page(task, Reason.INVALID_URL, f"not a valid data: URL ({error})")
    # The standard's default of US-ASCII would garble the UTF-8 that non-ASCII text in a URL becomes.
    charset = parameters.get("charset", "US-ASCII").replace("US-ASCII", "utf-8")
    return Page(
        task,
        task.url,
        head=f"HTTP/1.1 200 OK\r\nContent-Type: {media_type}; charset={charset}\r\n".encode(),
        body=body,
    )
