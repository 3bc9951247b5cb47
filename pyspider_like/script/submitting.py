"""`self.submit`: a crawl task that sends one of the page's forms."""

from typing import Any

from pyspider_like.document.forms import Submission, fill_form
from pyspider_like.document.referrer_policy import referrer_policies
from pyspider_like.document.response import Response
from pyspider_like.http import forms
from pyspider_like.http.options import merge
from pyspider_like.http.referrers import ReferrerPolicy
from pyspider_like.model.errors import ScriptError
from pyspider_like.model.logins import is_login_request
from pyspider_like.model.urls import origin_of
from pyspider_like.script.options import BodyWithPassword, check_keys
from pyspider_like.script.running.effects import Effects, FormKind


def form_request(
    effects: Effects, response: Response, css: str, data: Any, button: str | bool, options: dict[str, Any]
) -> tuple[str, dict[str, Any], FormKind]:
    """The URL and the keywords for `self.crawl`, and what the form is for."""
    if effects.page_url is None:
        raise ScriptError("self.submit reads a form from a page, and this callback has none. Use self.crawl.")
    check_keys(options, "self.submit")
    if options.get("json") is not None:
        raise ScriptError("self.submit sends a form, so it takes no json=. Use self.crawl for that.")
    form = fill_form(response, css, forms.form_values(data, options.pop("files", None)), button)
    url, method = form.url, str(options.pop("method", None) or form.method).upper()
    request: dict[str, Any] = {"method": method}
    if method == "GET":
        url = f"{url.partition('?')[0]}?{forms.encode_entries(form.entries, '', form.encoding)[1].decode()}"
    else:
        content_type, body = forms.encode_entries(form.entries, form.enctype, form.encoding)
        request["data"] = BodyWithPassword(body) if form.has_password else body
        request["headers"] = {"Origin": _origin_header(response, url), "Content-Type": content_type}
    kind: FormKind = "search" if method == "GET" or form.is_search else "other"
    if form.is_login or is_login_request(url, request.get("data")):
        kind = "login"
    return url, merge(request, _cookies(effects, response, form, options), options), kind


def _origin_header(response: Response, url: str) -> str:
    """Sites check it against forgery. It is hidden wherever the page's referrer would be."""
    page_url, (policy, _) = response.url, referrer_policies(response, of_links=False)
    if page_url.startswith("data:") or (page_url.startswith("https:") and url.startswith("http:")):
        return "null"
    origin = origin_of(page_url)
    is_hidden = policy is ReferrerPolicy.SAME_ORIGIN and origin_of(url) != origin
    return "null" if is_hidden or policy is ReferrerPolicy.NO_REFERRER else origin


def _cookies(
    effects: Effects, response: Response, form: Submission, options: dict[str, Any]
) -> dict[str, Any]:
    """A form's hidden token is good only with the cookies that came with it."""
    if effects.compiler.get(options).options.fetch.session is not None:
        return {}
    if session := effects.task.options.fetch.session or effects.compiler.crawl_config.get("session"):
        return {"session": session}
    is_own = not response.url.startswith("data:") and origin_of(form.url) == origin_of(response.url)
    return {"cookies": response.cookies} if is_own else {}
