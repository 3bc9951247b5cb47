"""The script behind `crawl URL`: the pages under a URL's folder, as Markdown.

It keeps nothing between callbacks, so that they can run on several cores.
"""

import json
import re
from urllib.parse import unquote, urlsplit

from pyspider_like import BaseHandler, Response
from pyspider_like.document.binary import binary_kind
from pyspider_like.http.refresh import SAVED_ENDINGS, parse_refresh
from pyspider_like.model.errors import PageError
from pyspider_like.model.urls import WEB_SCHEMES

MEDIA = (
    r"(?i)\A[^?]*\.(?:a?png|avif|bmp|eps|gif|heic|ico|jpe?g|psd|svgz?|tiff?|webp"
    r"|aac|avi|flac|flv|m4[av]|mkv|mov|mp[34]|mpe?g|og[agv]|opus|wav|webm|wm[av]"
    rf"|{SAVED_ENDINGS}|css|eot|otf|ttf|wasm|woff2?)(?:\?|\Z)"
)
PDF = r"(?i)\A[^?]*\.pdf(?:\?|\Z)"
TEXT = r"(?i)\A[^?]*\.(?:markdown|md|rst|txt)(?:\?|\Z)"
LOGIN = r"(?i)/(?:wp-)?(?:(?:log|sign)[-_]?(?:in|on)|sso)(?:\.\w+)?/?\Z"
LINKS = "a[href], area[href], frame[src], iframe[src]"


class Handler(BaseHandler):
    search_fields = ("title", "markdown")

    def __init__(self) -> None:
        self.crawl_config = {
            "fetch_type": self.args["fetch_type"] or None,
            "impersonate": self.args.get("impersonate") or None,
        }

    def on_start(self) -> None:
        self.crawl(self.args["url"], callback=self.markdown)

    def markdown(self, response: Response) -> dict[str, str] | None:
        """`response.save` is the folder, which the first page finds out."""
        media_type = response.headers.get("Content-Type", "text/html").lower()
        body = response.content
        binary = binary_kind(body, media_type) if isinstance(body, bytes) else None
        is_html = "html" in media_type and not binary
        if not response.save:
            check_start(response, binary)
        folder = response.save or folder_of(response, is_html)
        allow, deny = json.loads(self.args["allow"]), json.loads(self.args["deny"])
        deny = [outside(folder), MEDIA, *deny, *([] if self.args["pdf"] else [PDF])]
        if response.save and not self.is_wanted(response, media_type, binary, allow, deny):
            return None
        text = response.text if not binary and is_unlabelled_text(response, media_type) else response.markdown
        if is_html:
            self.follow(LINKS, allow=allow, deny=deny, callback=self.markdown, save=folder)
            target = refresh_of(response)
            if target and not matches(deny, target) and (not allow or matches(allow, target)):
                self.crawl(target, callback=self.markdown, save=folder)
            elif target and not (text.strip() or response.save):
                why = f"It only leads on to {target}, which is left out. Start there to crawl that."
                raise PageError(why)
            if not text.strip() and (target or response.css("frame[src]")):
                return None
        return {"title": title_of(response, is_html), "markdown": text}

    def is_wanted(
        self, response: Response, media_type: str, binary: str | None, allow: list[str], deny: list[str]
    ) -> bool:
        """The link was wanted, but the page may have been redirected, or be from a run with other options."""
        if matches(deny, response.url) or matches(deny, response.orig_url):
            return False
        if allow and not matches(allow, response.orig_url):
            return False
        if binary:
            return binary == "a PDF" and bool(self.args["pdf"])
        is_text = re.match(r"text/(?!css|javascript|xml)|application/(?:xhtml|json)", media_type)
        return bool(is_text) or is_unlabelled_text(response, media_type)


def matches(patterns: list[str], url: str) -> bool:
    return any(re.search(pattern, url) for pattern in patterns)


def is_unlabelled_text(response: Response, media_type: str) -> bool:
    return "octet-stream" in media_type and bool(re.search(TEXT, response.url))


def check_start(response: Response, binary: str | None) -> None:
    """A start page that is not the site's must fail, or what it links to would be taken for the site."""
    if binary and binary != "a PDF":
        raise PageError(f"It is {binary}, not a web page.")
    landed, asked = urlsplit(response.url), urlsplit(response.orig_url)
    above, own = landed.path.rpartition("/")[0] + "/", asked.path.rpartition("/")[0] + "/"
    is_wider = landed.netloc == asked.netloc and own != above and own.startswith(above)
    is_login = re.search(LOGIN, landed.path) and not re.search(LOGIN, asked.path)
    if is_login or (is_wider and landed.path + "/" != own):
        place = f"{landed.scheme}://{landed.netloc.rpartition('@')[2]}{landed.path}"
        why = f"The start page redirects to {place}. Start there if that is the site to crawl."
        raise PageError(why)


def refresh_of(response: Response) -> str | None:
    """Where a `<meta http-equiv=refresh>` leads that was no redirect, such as a slow one."""
    content = response.css('meta[http-equiv="refresh" i]::attr(content)').get() or ""
    _, link = parse_refresh(content)
    target = link and response.urljoin(link).partition("#")[0]
    return target if target.startswith(WEB_SCHEMES) and target != response.url.partition("#")[0] else None


def folder_of(response: Response, is_html: bool) -> str:
    """The host and the path that the crawl stays under."""
    landed, asked = urlsplit(response.url), urlsplit(response.orig_url).path
    host = landed.netloc.rpartition("@")[2]
    # /docs/ may redirect to /docs/intro/, and /docs may be a folder although it does not end as one.
    meant = asked.rstrip("/") + "/"
    if landed.path.startswith(meant) or (
        is_html and landed.path == asked and leads_under(response, host + meant)
    ):
        return host + meant
    return host + landed.path.rpartition("/")[0] + "/"


def leads_under(response: Response, folder: str) -> bool:
    under = re.escape(folder) + "[^?]"
    return bool(response.links(LINKS, allow=under) or re.search(under, refresh_of(response) or ""))


def outside(folder: str) -> str:
    """A pattern for the URLs that are not under the folder, by either scheme. `/docs` counts as under `/docs/`."""
    return rf"\A(?!https?://(?:[^/@]*@)?{re.escape(folder.removesuffix('/'))}(?:[/?#]|\Z))"


def title_of(response: Response, is_html: bool) -> str:
    for css in ("head > title", "h1") if is_html else ():
        if title := " ".join(response.css(css)[:1].text().split()):
            return title
    return unquote(urlsplit(response.url).path.rstrip("/").rpartition("/")[2])
