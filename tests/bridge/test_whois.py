"""WHOIS answers in the forms of several registries."""

import pytest

from pyspider_like.bridge.whois import _read


def read(ending, text):
    return _read(text.replace("\n", "\r\n"), ending, "127.0.0.1")


@pytest.mark.parametrize(
    ("ending", "text"),
    [
        (
            "uk",
            "    Name servers:\n        a.ns.test   192.0.2.1\n        b.ns.test\n\n    Lookup made today\n",
        ),
        ("nl", "Status: active\n\nDomain nameservers:\n   a.ns.test\n   b.ns.test\n\n"),
        ("eu", "Name servers:\n        a.ns.test (192.0.2.1)\n        b.ns.test\n\nSee www.nic.test\n"),
        ("be", "Status:\tNOT AVAILABLE\n\nNameservers:\n\ta.ns.test\n\tb.ns.test\n\nKeys:\n\nFlags:\n"),
        ("it", "Status: ok\n\nNameservers\n  a.ns.test\n  b.ns.test\n\n"),
        ("br", "nserver:     a.ns.test\nnsstat:      20270101 AA\nnserver:     b.ns.test\n"),
        ("ru", "nserver:       A.NS.TEST. 192.0.2.1\nnserver:       b.ns.test.\n"),
    ],
)
def test_name_servers(ending, text):
    fields = read(ending, text).fields
    assert (fields["registered"], fields["ns"]) == (1, ["a.ns.test", "b.ns.test"])


@pytest.mark.parametrize(
    ("ending", "text", "registered"),
    [
        ("pl", "No information available about domain name a.pl in the database.\n", 0),
        ("at", "% Copyright\n%\n% nothing found\n", 0),
        ("au", "Available\n", 0),
        ("se", 'domain "a.se" not found.\n', 0),
        ("cz", "%ERROR:101: no entries found\n", 0),
        ("nl", "a.nl is free\n", 0),
        ("shop", "The queried object does not exist: DOMAIN NOT FOUND\n", 0),
        ("de", "Domain: a.de\nStatus: connect\n", 1),
        ("de", "Domain: a_.de\nStatus: invalid\n", None),
        ("com", "Status: rate limit exceeded\n", None),
        ("com", "Too many queries. If what you seek is not found here, ask later.\n", None),
        ("com", "HTTP/1.1 404 Not Found\n\n", None),
    ],
)
def test_free_taken_or_unsaid(ending, text, registered):
    attempt = read(ending, text)
    assert (attempt.fields.get("registered"), attempt.error is None) == (registered, registered is not None)
