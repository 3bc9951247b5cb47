"""The referrer policy of a page, and of those of its links that have their own."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pyspider_like.document.base import Base
from pyspider_like.http.encoding import UTF8
from pyspider_like.http.referrers import POLICIES, POLICIES_IN_META, ReferrerPolicy
from pyspider_like.model.errors import PageError
from pyspider_like.model.headers import find_headers

if TYPE_CHECKING:
    from turbohtml import Document

    from pyspider_like.document.response import Response

# One selector each: the tree has an index by tag, which a list of selectors does not use.
_MARKED = (
    ("a:is([rel~=noreferrer i], [referrerpolicy])", "href"),
    ("img[referrerpolicy]", "src"),
)
_CAPITALS_SOUGHT = 4096


def referrer_policies(
    response: "Response", of_links: bool
) -> tuple[ReferrerPolicy, list[tuple[str, ReferrerPolicy]]]:
    """The page's, and if asked its links' own, by URL. It runs after the callback, and so must not raise."""
    page, read = response._page, response.__dict__
    policy = _header_policy(page.head)
    document = read.get("_dom")
    try:
        if document is None:
            text = read["_decoded"][1] if "_decoded" in read else page.body.decode(errors="replace")
            if not (markup := _policy_markup(text)):
                return policy, []
            from pyspider_like.document.dom import parse_html

            document = parse_html(markup, None)
        policy = _meta_policy(document, policy)
        if not (of_links and (links := _link_policies(document))):
            return policy, []
        base = Base(document, page.url, response.link_encoding if "_decoded" in read else UTF8)
    except PageError:  # the page is past a limit, and may forbid it
        return ReferrerPolicy.NO_REFERRER, []
    if base.may_grow_too_much(len(links)):
        return ReferrerPolicy.NO_REFERRER, []
    return policy, [(url, own) for link, own in links if (url := base.resolve(link))]


def _header_policy(head: bytes) -> ReferrerPolicy:
    policy = ReferrerPolicy.DEFAULT
    if head.lower().find(b"referrer-policy") >= 0:
        for name in find_headers(head, "referrer-policy").lower().split(","):
            policy = POLICIES.get(name.strip(), policy)
    return policy


def _meta_policy(document: "Document", policy: ReferrerPolicy) -> ReferrerPolicy:
    """The last `<meta name=referrer>` that is valid beats the header's `policy`."""
    for meta in document.select("meta[name=referrer i]"):
        policy = POLICIES_IN_META.get((meta.attr("content") or "").lower(), policy)
    return policy


def _link_policies(document: "Document") -> list[tuple[str, ReferrerPolicy]]:
    """Each link that has one, as it is written."""
    found = []
    for css, name in _MARKED:
        for element in document.select(css):
            policy = POLICIES.get((element.attr("referrerpolicy") or "").lower())
            if element.tag == "a" and "noreferrer" in (element.attr("rel") or "").lower().split():
                policy = ReferrerPolicy.NO_REFERRER
            if policy and (link := element.attr(name)):
                found.append((link, policy))
    return found


def _policy_markup(text: str) -> str:
    """As little of a page as has the same policies, which spares parsing all of it. Most have none."""
    tags = [*_tags_with("eferrer", text, len(text)), *_tags_with("EFERRER", text, _CAPITALS_SOUGHT)]
    if not tags:
        return ""
    # Only what precedes a <meta> shows whether it is in a comment or a script.
    whole = max((end for start, end in tags if text[start : start + 5].lower() == "<meta"), default=0)
    rest = "".join(text[start:end] for start, end in sorted(tags) if start >= whole)
    start = text.rfind("<base ") if rest else -1
    base = text[start : text.find(">", start) + 1] if start >= 0 else ""
    return text[:whole] + rest + base


def _tags_with(word: str, text: str, before: int) -> Iterator[tuple[int, int]]:
    """Where each start tag with that word in it begins and ends. Searching backwards is the quicker way."""
    while (at := text.rfind(word, 0, before)) >= 0 and (start := text.rfind("<", 0, at)) >= 0:
        end = text.find(">", start, before)
        if end > at and text[start + 1 : start + 5].lower().startswith(("a", "img", "meta")):
            yield start, end + 1
        before = start
