"""The URLs in a sitemap, an index of sitemaps, a feed, a plain list or a robots.txt, however it is damaged."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from lxml import etree

from pyspider_like.document.base import join
from pyspider_like.document.response import Response
from pyspider_like.document.xml_mending import rebuilt, with_plain_text
from pyspider_like.model.errors import PageError

LARGEST_SITEMAP = 64 * 2**20  # the protocol allows 50 MB
MOST_ENTRIES = 500_000  # the protocol allows 50,000
MOST_NODES = 3_000_000
_GZIP = b"\x1f\x8b"
_DECLARATION = re.compile(rb"(?:\xef\xbb\xbf)?<\?xml\s")
_LONGEST_PREAMBLE = 2**16
_ROOT = re.compile(
    r"<!--.*?(?:-->|\Z)|<((?:[\w.-]++:)?(?:urlset|sitemapindex|rss|feed|RDF))(?:\s[^<>]*+)?/?>", re.DOTALL
)
_WEB_PAGE = re.compile(r"<(?:!doctype\s+html|html|head|body)\b", re.IGNORECASE)
_LINE = re.compile(
    r"^(?:[^\S\n]|\ufeff)*+(?:site-?maps?[^\S\n]*+:[^\S\n]*+([^\s#]+)|(https?://[^\t\n<]+))",
    re.IGNORECASE | re.MULTILINE,
)


class SitemapEntry(NamedTuple):
    url: str
    lastmod: str | None = None
    is_sitemap: bool = False


class Sitemap(NamedTuple):
    entries: list[SitemapEntry]  # empty only if the XML plainly lists nothing
    is_cut_off: bool = False  # the file ends early, so some entries are missing


def parse_sitemap(response: Response) -> Sitemap:
    if isinstance(response.content, bytes):
        response.content = _unwrapped(response.content)
    text = response.text
    root_tag = next((found for found in _ROOT.finditer(text) if found[1]), None)
    if root_tag is None:
        return Sitemap(_lines(text))
    name = root_tag[1]
    if root_tag[0].endswith("/>"):
        return Sitemap([])
    end = text.rfind(f"</{name}", root_tag.end())
    is_cut_off = end < 0
    if is_cut_off:  # its last URL may be cut off too
        end = max(text.rfind("</"), root_tag.end())
    root = _tree(f"{text[root_tag.start() : end]}</{name}>")
    is_feed = not name.endswith(("urlset", "sitemapindex"))
    entries = _limited(_feed_entries(root) if is_feed else _sitemap_entries(root))
    if not (entries or is_cut_off) and ((len(root) and not is_feed) or _feed_items(root)):
        wanted = "an item with a <link>" if is_feed else "a <url> or <sitemap> with a <loc>"
        raise PageError(f"The sitemap lists no URLs: nothing in its <{name}> is {wanted}.")
    return Sitemap(entries, is_cut_off)


def _unwrapped(content: bytes) -> bytes:
    """Unpacked, and less any stray output before the XML, which would hide its declared encoding."""
    content = content.lstrip()
    if content.startswith(_GZIP):
        content = _gunzip(content).lstrip()
    declaration = _DECLARATION.search(content, 0, _LONGEST_PREAMBLE)
    is_first = declaration and b"loc>" not in content[: declaration.start()]
    return content[declaration.start() :] if declaration and is_first else content


def _gunzip(packed: bytes) -> bytes:
    try:
        content = gzip.GzipFile(fileobj=io.BytesIO(packed)).read(LARGEST_SITEMAP + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise PageError(f"The sitemap cannot be unpacked: {error}.") from None
    if len(content) > LARGEST_SITEMAP:
        raise PageError(f"The sitemap unpacks to over {LARGEST_SITEMAP >> 20} MiB.")
    return content


def _limited(entries: Iterator[SitemapEntry]) -> list[SitemapEntry]:
    first = list(islice(entries, MOST_ENTRIES + 1))
    if len(first) > MOST_ENTRIES:
        raise PageError(f"The sitemap lists over {MOST_ENTRIES:,} URLs, where the protocol allows 50,000.")
    return first


def _lines(text: str) -> list[SitemapEntry]:
    if _WEB_PAGE.search(text, 0, _LONGEST_PREAMBLE):
        raise PageError("This is not a sitemap, but a web page.")
    lines = _LINE.finditer(text.replace("\r", "\n"))
    if entries := _limited(SitemapEntry(line[1] or line[2].strip(), None, bool(line[1])) for line in lines):
        return entries
    raise PageError(
        "This is not a sitemap: it has no <urlset>, <sitemapindex> or feed, no Sitemap line and no URLs. "
        + (f"It begins {text.lstrip()[:60]!r}." if text.strip() else "It is empty.")
    )


def _tree(xml: str) -> etree._Element:
    # Each element, attribute and reference costs the tree some hundreds of bytes.
    elements, attributes = xml.count("<") - xml.count("</"), (xml.count('"') + xml.count("'")) // 2
    if elements + attributes + xml.count("&") > MOST_NODES:
        raise PageError(f"The sitemap has over {MOST_NODES:,} elements and attributes, too many to parse.")
    xml = with_plain_text(xml)
    with suppress(etree.XMLSyntaxError):
        return etree.fromstring(xml.encode(errors="replace"), _parser(recover=False))
    # `recover` accepts a namespace that is no URI. After a fatal error it would lose text, so that is refused.
    root = etree.fromstring(rebuilt(xml).encode(), parser := _parser(recover=True))
    if faults := list(parser.error_log.filter_from_fatals()):
        raise PageError(f"The sitemap cannot be read: {faults[0].message}.")
    return root


def _parser(recover: bool) -> etree.XMLParser:
    return etree.XMLParser(recover=recover, resolve_entities=False, remove_comments=True, remove_pis=True)


def _sitemap_entries(root: etree._Element) -> Iterator[SitemapEntry]:
    is_index = str(root.tag).endswith("sitemapindex")
    for entry in root.iter("{*}url", "{*}sitemap"):
        if url := _text(entry, "loc"):
            yield SitemapEntry(url, _text(entry, "lastmod"), is_index or str(entry.tag).endswith("sitemap"))


def _feed_items(root: etree._Element) -> list[etree._Element]:
    return list(root.iter("{*}item", "{*}entry"))


def _feed_entries(root: etree._Element) -> Iterator[SitemapEntry]:
    for item in _feed_items(root):
        if url := _text(item, "link") or _atom_link(item) or _permalink(item):
            yield SitemapEntry(url, _text(item, "updated", "modified", "pubDate", "date", "published"))


def _atom_link(entry: etree._Element) -> str | None:
    for link in entry.iterchildren("{*}link"):
        if link.get("rel", "alternate") == "alternate" and (href := link.get("href")):
            url = join(join(None, link.base or ""), href)  # by xml:base
            return href if url is None else url.href
    return None


def _permalink(item: etree._Element) -> str | None:
    guid = item.find("{*}guid")
    if guid is None or guid.get("isPermaLink") == "false":
        return None
    url = (guid.text or "").strip()
    return url if "://" in url else None


def _text(entry: etree._Element, *names: str) -> str | None:
    """The text of the first child so named that has any. An extension's, such as `image:loc`, is tried last."""
    for name in names:
        found = [each for each in entry.iterchildren(f"{{*}}{name}") if each.text and each.text.strip()]
        if found:
            return (min(found, key=lambda each: each.prefix != entry.prefix).text or "").strip()
    return None
