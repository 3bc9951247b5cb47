"""From a response's head, as it arrived, to the mapping that scripts read."""

from requests.structures import CaseInsensitiveDict

from pyspider_like.model.headers import header_text


def parse_headers(head: bytes) -> CaseInsensitiveDict[str]:
    """The values of a repeated header are joined with commas."""
    headers, last = CaseInsensitiveDict[str](), ""
    for line in map(header_text, head.splitlines()):
        name, colon, value = line.partition(":")
        if line.startswith((" ", "\t")):
            if last:
                headers[last] += f" {line.strip()}"
        elif colon and not name.startswith("HTTP/"):
            last, value = name.strip(), value.strip(" \t")
            headers[last] = f"{headers[last]},{value}" if last in headers else value
    return headers
