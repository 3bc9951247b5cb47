"""The frame in which a crawled page is shown. It has an origin of its own, and reaches nothing but these routes."""

from functools import partial

from flask import Blueprint, Response, render_template, request, url_for

from pyspider_like.debugger.preview import NUMBER, asset_of, asset_task, preview
from pyspider_like.model.errors import CrawlError
from pyspider_like.model.urls import WEB_SCHEMES, mask_userinfo, normalize, up_to_path, with_password_of

from .guards import nonce
from .services import services

_POLICY = (
    "sandbox allow-scripts; default-src 'none'; script-src 'nonce-{nonce}'; style-src 'unsafe-inline' {assets}; "
    "img-src data: {assets}; font-src data: {assets}; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
)

blueprint = Blueprint("preview", __name__, url_prefix="/preview")


def _asset_url(page_id: str, page_url: str, url: str) -> str:
    if up_to_path(url) == up_to_path(page_url):  # a relative link has inherited the page's password
        url = mask_userinfo(up_to_path(url)) + url[len(up_to_path(url)) :]
    return url_for("preview.asset", page_id=page_id, url=url).replace("(", "%28").replace(")", "%29")


@blueprint.get("/<page_id>/")
def frame(page_id: str) -> Response:
    try:
        page = services().debugger.page(page_id)
        asset_url = partial(_asset_url, page_id, page.url)
        markup, problem = preview(page, asset_url, request.args.get("encoding")), None
    except CrawlError as error:
        markup, problem = "", str(error)
    response = Response(render_template("preview.html", markup=markup, problem=problem, number=NUMBER))
    assets = request.host + url_for("preview.asset", page_id=page_id)
    response.headers["Content-Security-Policy"] = _POLICY.format(nonce=nonce(), assets=assets)
    return response


@blueprint.get("/<page_id>/asset")
def asset(page_id: str) -> Response:
    page, found = services().debugger.page(page_id), None
    url = with_password_of(page.url, normalize(request.args.get("url", "")))
    if url.startswith(WEB_SCHEMES):
        fetched = page if url == page.url else services().fetch(asset_task(page, url))
        found = asset_of(fetched, partial(_asset_url, page_id, page.url))
    kind, body = found or ("text/css", b"")  # the site's broken links are not errors of ours
    headers = {
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "Access-Control-Allow-Origin": "*",  # for fonts, since the frame's origin is not ours
        "Cache-Control": "private, max-age=3600",
    }
    return Response(body, content_type=kind, headers=headers)
