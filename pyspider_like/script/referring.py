"""Giving the links that a callback asks for their page as their referrer."""

from pyspider_like.document.referrer_policy import referrer_policies
from pyspider_like.document.response import Response
from pyspider_like.http.referrers import ReferrerPolicy
from pyspider_like.model.credentials import param_name
from pyspider_like.model.outcome import Links
from pyspider_like.model.referrer import Referrer
from pyspider_like.model.task import Task
from pyspider_like.model.urls import WEB_SCHEMES, origin_of, without_credentials, without_params


def with_referrers(groups: list[Links], task: Task, page_url: str, response: Response) -> list[Links]:
    """A group is split only if some of its links have a policy of their own."""
    if task.options.callback == "_read_sitemap_":  # no browser comes from one
        return groups
    address = without_credentials(page_url.partition("#")[0])
    configured = task.options.configured
    if private := task.options.private_params + (configured.params if configured else ()):
        address = without_params(address, lambda name: param_name(name) in private)
    # Looking at each link costs 3% of a page's time, and hides nothing from a host that is told only of itself.
    may_leave_host = not all(group.options.same_host for group in groups)
    policy, own_policies = referrer_policies(response, of_links=may_leave_host)
    referrer = _referrer(address, policy)
    if not own_policies:
        return [Links(each.options, each.urls, each.taskids, None, referrer) for each in groups]
    own = {_key(url, address): _referrer(address, policy) for url, policy in own_policies}
    split = []
    for group in groups:
        places: dict[Referrer | None, list[int]] = {}
        for place, url in enumerate(group.urls):
            places.setdefault(own.get(_key(url, address), referrer), []).append(place)
        for each, chosen in places.items():
            taskids = group.taskids and [group.taskids[place] for place in chosen]
            split.append(Links(group.options, [group.urls[place] for place in chosen], taskids, None, each))
    return split


def _referrer(address: str, policy: ReferrerPolicy) -> Referrer | None:
    if policy is ReferrerPolicy.DEFAULT:
        return Referrer(address)
    if policy is ReferrerPolicy.NO_REFERRER:
        return None
    if policy is ReferrerPolicy.ORIGIN:
        return Referrer(f"{origin_of(address)}/")
    return Referrer(address, same_origin_only=True)


def _key(url: str, page_url: str) -> str:
    """On another site the query does not count, since `params` and `strip_params` may have changed it."""
    url = url.partition("#")[0]
    if "?" in url and url.startswith(WEB_SCHEMES) and origin_of(url) != origin_of(page_url):
        return url.partition("?")[0]
    return url
