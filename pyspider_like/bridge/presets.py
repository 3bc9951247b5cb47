"""From a request's parser, preset and overrides to its checked options."""

import re
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote

from pyspider_like.bridge.options import (
    BUILT_IN,
    DNS,
    WHOIS,
    FetchOptions,
    HttpOptions,
    ParserOptions,
    ProjectOptions,
)
from pyspider_like.bridge.settings import BridgeSettings
from pyspider_like.http.options import convert, make_fetch, suggest
from pyspider_like.model.credentials import public_part
from pyspider_like.model.errors import ConfigError, CrawlError, RequestError
from pyspider_like.model.query_keys import key_masks, possible_keys
from pyspider_like.model.task import Fetch, Pairs
from pyspider_like.model.urls import up_to_path

DEFAULT = "default"
_BUILT_IN_FETCH = Fetch(max_redirects=7, max_body_size=2**20)
_PLACE = re.compile(r"\$query\b(?:\.(?:orig|first|query)\b)?|\$\{query\}")


class ParserConfig(NamedTuple):
    """A parser with its preset and a request's overrides applied."""

    parser: str
    options: Any  # of the parser's own kind
    fetch: Fetch
    delay: tuple[float, float]
    good_codes: frozenset[int]  # empty: any
    named: frozenset[str]  # the options that the request itself set, and which are therefore not trusted
    ignored: list[str]

    @property
    def has_preset_password(self) -> bool:
        """Whether the operator, and not the caller, has put a password in the URL."""
        return "queryformat" not in self.named and "@" in up_to_path(self.options.queryformat)

    @property
    def preset_keys(self) -> Pairs:
        """How to mask the API keys that the operator has put in the URL's query."""
        if "queryformat" in self.named or "?" not in self.options.queryformat:
            return ()
        keys = possible_keys(self.options.queryformat)
        return key_masks(tuple(key for key in keys if not _PLACE.search(key.value)))

    def check_reaches_only(self, url: str, owner: str) -> None:
        """Refuse the overrides by which someone other than that site could read `owner`'s credentials."""
        if "proxy" in self.named and self.options.proxy and not url.startswith("https:"):
            raise RequestError(f"proxy cannot be set, since it would read the {owner}'s credentials.")
        if "headers" in self.named and any(name.lower() == "host" for name, _ in self.fetch.headers):
            raise RequestError(
                f"Host cannot be set, since a shared server would pass the {owner}'s credentials to that site."
            )

    def format(self, query: str) -> str:
        """Apply `queryformat`. Inside a URL the query is escaped, so that it can add no path or parameter."""
        pattern, query = self.options.queryformat or "$query", query.strip()
        is_in_url = self.parser not in (WHOIS, DNS)
        return _PLACE.sub(lambda place: quote(query, "") if is_in_url and place.start() else query, pattern)


class Presets:
    """The configured presets, checked at start-up."""

    def __init__(self, settings: BridgeSettings) -> None:
        self._settings = settings
        self._shapes: dict[str, type[ParserOptions]] = {
            **dict.fromkeys(settings.projects, ProjectOptions),
            **BUILT_IN,
        }
        self._configs: dict[tuple[str, str], ParserConfig] = {}
        proxy_options = {
            "useproxy": settings.useproxy,
            "proxyChecker": settings.proxy_checker,
            "proxybannedcleanup": settings.proxybannedcleanup,
        }
        self._proxy_options = {key: value for key, value in proxy_options.items() if value is not None}
        place = "The bridge's proxies are"
        try:
            for pool in settings.proxies.values():
                make_fetch({"proxy": pool})
            place = "The bridge's proxy settings are"
            self._fetch(convert(self._proxy_options, ParserOptions))
            for parser, presets in settings.presets.items():
                for name in presets:
                    place = f"The bridge's preset {name!r} of {parser} is"
                    config = self._configs[parser, name] = self.resolve(parser, name, {})
                    for key in config.ignored:
                        known = self._shapes[parser].__struct_encode_fields__
                        raise RequestError(f"{parser} has no option {key!r}.{suggest(key, known)}")
        except CrawlError as error:
            raise ConfigError(f"{place} not valid. {error}") from None
        self._configs |= {(parser, DEFAULT): self.resolve(parser, DEFAULT, {}) for parser in self._shapes}

    def resolve(self, parser: str, preset: str, overrides: dict[str, Any]) -> ParserConfig:
        if not overrides and (parser, preset) in self._configs:
            return self._configs[parser, preset]
        if (shape := self._shapes.get(parser)) is None:
            raise RequestError(
                f"There is no parser {parser!r:.100}. There are: {', '.join(self._shapes)}. "
                "A project must be listed in the bridge's `projects`."
            )
        given = {key: value for key, value in overrides.items() if value is not None}
        values = {**(self._proxy_options if parser != DNS else {}), **self._preset(parser, preset), **given}
        known = set(shape.__struct_encode_fields__)
        if parser == DNS:  # it goes through no proxy
            known -= {"proxy", "proxyChecker", *(["useproxy"] if convert(values, shape).useproxy else [])}
        options = convert({key: values[key] for key in values.keys() & known}, shape)
        if not _PLACE.search(options.queryformat or "$query"):
            raise RequestError(f"queryformat={options.queryformat!r:.80} is not valid: it has no $query.")
        fetch = self._fetch(options)
        config = ParserConfig(
            parser,
            options,
            fetch.over(_BUILT_IN_FETCH) if parser in BUILT_IN else fetch,
            _delay(options.requestdelay),
            _codes(options.good_codes if isinstance(options, HttpOptions) else ""),
            frozenset(given),
            [key for key in values if key not in known],
        )
        if given and (own := self._configs.get((parser, preset))):
            _check_keeps_credentials(config, own)
        return config

    def _preset(self, parser: str, preset: str) -> dict[str, Any]:
        presets = {DEFAULT: {}, **self._settings.presets.get(parser, {})}
        if preset in presets:
            return presets[preset]
        if parser in BUILT_IN:
            raise RequestError(f"{parser} has no preset {preset!r:.100}. It has: {', '.join(presets)}.")
        return {"callback": preset}

    def _fetch(self, options: ParserOptions) -> Fetch:
        values: dict[str, Any] = {
            "proxy": options.proxy or self._pool(options),
            "proxy_rest": options.proxybannedcleanup,
            "allow_private": self._settings.allow_private,
            "timeout": min(options.timeout or self._settings.timeout, self._settings.timeout),
        }
        if isinstance(options, FetchOptions):
            values.update(
                method=options.method or None,
                data=options.body,
                headers=_pairs(options.headers, "headers", "\n", ":"),
                cookies=_pairs(options.cookies, "cookies", ";", "="),
                user_agent=options.user_agent or None,
                impersonate=options.impersonate or None,
                allow_redirects=None if options.recurse is None else options.recurse > 0,
                max_redirects=options.recurse,
                max_body_size=options.max_size or None,
            )
        return make_fetch(values)

    def _pool(self, options: ParserOptions) -> tuple[str, ...] | None:
        pools = self._settings.proxies
        if options.useproxy is False or (options.useproxy is None and not pools):
            return None
        if not pools:
            raise RequestError("useproxy is on, but the bridge has no `proxies`.")
        if options.pool in pools:
            return pools[options.pool]
        if options.pool not in ("*", "", DEFAULT):
            raise RequestError(
                f"proxyChecker={options.pool!r:.80} names no pool. There are: {', '.join(pools)}."
            )
        return tuple(proxy for pool in pools.values() for proxy in pool)


def _check_keeps_credentials(config: ParserConfig, preset: ParserConfig) -> None:
    """A preset that names its site has its credentials for that site alone."""
    address = preset.options.queryformat
    if not address or _PLACE.match(address):
        return
    keeps_body = bool(preset.fetch.data) and config.fetch.data == preset.fetch.data
    keeps_private = keeps_body or public_part(config.fetch, only=preset.fetch) != config.fetch
    if keeps_private and config.options.queryformat != address:
        raise RequestError("queryformat cannot be changed, since the preset has credentials for its site.")
    if keeps_private or config.has_preset_password or config.preset_keys:
        config.check_reaches_only(address, "preset")


def _pairs(
    given: str | list[str] | dict[str, Any], option: str, between: str, mark: str
) -> list[tuple[str, Any]]:
    if isinstance(given, dict):
        return list(given.items())
    lines = given.split(between) if isinstance(given, str) else given
    parts = [line.partition(mark) for line in lines if line.strip()]
    if not all(found for _, found, _ in parts):
        raise RequestError(f"{option} is not valid: write each as NAME{mark}VALUE.")
    return [(name.strip(), value.strip()) for name, _, value in parts]


def _delay(given: float | str) -> tuple[float, float]:
    with suppress(ValueError):
        seconds = [float(part) for part in re.split("[,-]", str(given or 0), maxsplit=1)]
        if all(0 <= each <= 1e6 for each in seconds):
            return min(seconds), max(seconds)
    raise RequestError(f'requestdelay={given!r:.80} is not valid: give seconds, or a range such as "1,3".')


def _codes(given: int | str | list[int | str] | dict[str, Any]) -> frozenset[int]:
    listed = [code for code, on in given.items() if on not in (0, "0")] if isinstance(given, dict) else given
    words = re.findall(r"[^\s,|]+", " ".join(map(str, listed)) if isinstance(listed, list) else str(listed))
    if not all(re.fullmatch(r"[1-5][0-9][0-9]", word) for word in words):
        raise RequestError(f"goodCode={given!r:.80} is not valid: list HTTP codes, as in [200, 404].")
    return frozenset(map(int, words))
