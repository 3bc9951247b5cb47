"""From a body's bytes to its text."""

from w3lib.encoding import html_to_unicode, to_unicode

from pyspider_like.model.errors import PageError

_OPEN_META = b"<meta"


def decode(content_type: str | None, body: bytes, url: str | None = None) -> tuple[str, str]:
    """The encoding, found as a browser finds it, and the text."""
    try:
        if body[-len(_OPEN_META) :].lower() != _OPEN_META:
            return html_to_unicode(content_type, body, url=url)
        # frostwork 0.2.2, under w3lib, reads past the end of such a body. The cut-off tag declares nothing.
        encoding = html_to_unicode(content_type, body[:-1], url=url)[0]
        return encoding, to_unicode(body, encoding).removeprefix("\ufeff")
    except BaseException as error:
        # A panic in Rust is no Exception, so it would pass every handler. Its class cannot be imported.
        if type(error).__name__ != "PanicException":
            raise
        raise PageError(f"The body cannot be decoded as text: {error}.") from None
