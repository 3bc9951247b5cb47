"""From a request to its one reply, whatever goes wrong on the way."""

from __future__ import annotations

import asyncio
import logging
import random
import time
from typing import TYPE_CHECKING

from msgspec import structs

from pyspider_like.bridge.attempt import ParserResult, failure, pinned_proxy
from pyspider_like.bridge.keys import Keys
from pyspider_like.bridge.options import BUILT_IN, DNS, WHOIS
from pyspider_like.bridge.pages import fetch_page
from pyspider_like.bridge.presets import ParserConfig, Presets
from pyspider_like.bridge.protocol import BridgeRequest
from pyspider_like.bridge.records import LONGEST_TEXT, Record
from pyspider_like.bridge.settings import BridgeSettings
from pyspider_like.bridge.source import Completion
from pyspider_like.http.guard import Guard
from pyspider_like.http.retry import RetryPolicy
from pyspider_like.http.transport import Transport
from pyspider_like.model.errors import CrawlError, PageError
from pyspider_like.model.masking import masker_of
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Pairs
from pyspider_like.model.urls import mask_password, normalize, passwords_in, up_to_path

if TYPE_CHECKING:
    from pyspider_like.bridge.projects import Projects

log = logging.getLogger(__name__)

_PAUSE_BEFORE_RETRY = 0.1
_SCRIPT_FAULTS = (Reason.SCRIPT_ERROR, Reason.SCRIPT_TIMEOUT, Reason.PROCESSOR_DIED)


class RequestHandler:
    """Runs a request's parser, with retries and within the timeout, and builds the reply."""

    def __init__(
        self,
        settings: BridgeSettings,
        presets: Presets,
        transport: Transport,
        guard: Guard,
        projects: Projects | None,
    ) -> None:
        self.presets = presets
        self._timeout = settings.timeout
        self._transport = transport
        self._guard = None if settings.allow_private else guard
        self._projects = projects

    async def answer(self, ticket: int, entry: bytes, keys: Keys) -> Completion:
        started, request = time.time(), BridgeRequest()
        query, retries, has_preset_password = "", 0, False
        preset_keys: Pairs = ()
        try:
            request.read(entry, keys)
            config = self.presets.resolve(request.parser, request.preset, request.overrides)
            request.ignored += config.ignored
            query = config.format(request.query)
            has_preset_password, preset_keys = config.has_preset_password, config.preset_keys
            async with asyncio.timeout(self._timeout):
                config = await self._with_pinned_proxy(config)
                if config.delay[1]:
                    await asyncio.sleep(random.uniform(*config.delay))
                while (attempt := await self._attempt(config, query)).failed:
                    policy = _retry_policy(config, started + self._timeout - time.time())
                    if (pause := policy.delay(attempt.failed, retries)) is None:
                        break
                    retries += 1
                    await asyncio.sleep(pause)
        except TimeoutError:
            attempt = failure(Reason.TIMEOUT, await self._why_late(request.parser))
        except PageError as error:
            attempt = failure(Reason.BAD_PAGE, str(error).partition(" Read response.text")[0])
        except CrawlError as error:
            attempt = ParserResult({}, str(error))
        except (asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException as error:  # a library's panic is no Exception, and would keep the slot for good
            log.exception("A request to %s failed.", request.parser)
            attempt = ParserResult({}, f"The bridge failed with {type(error).__name__}. Its log says more.")
        masker = masker_of((), preset_keys)
        attempt = attempt._replace(error=attempt.error and masker.mask(attempt.error))
        record = _log_record(request, entry, attempt, started)
        shown = mask_password(query) if has_preset_password else query
        reply = request.reply(attempt.fields, shown, retries, attempt.error)
        if has_preset_password:  # it is also in the page's URL, and in the links that were made absolute
            for password, masked in passwords_in(up_to_path(normalize(query))).items():
                reply = reply.replace(password.encode(), masked.encode())
        if preset_keys:
            reply = masker.mask_json(reply.decode()).encode()
        return Completion(ticket, record, request.reply_key, reply)

    async def _with_pinned_proxy(self, config: ParserConfig) -> ParserConfig:
        if self._guard is None or "proxy" not in config.named or not config.options.proxy:
            return config
        proxy = await pinned_proxy(str(config.fetch.proxy), self._guard)
        return config._replace(fetch=structs.replace(config.fetch, proxy=proxy))

    async def _attempt(self, config: ParserConfig, query: str) -> ParserResult:
        if config.parser not in BUILT_IN:
            assert self._projects is not None
            return await self._projects.run(config, query)
        if config.parser not in (WHOIS, DNS):
            return await fetch_page(self._transport, config, query)
        if config.parser == DNS:
            from pyspider_like.bridge.lookups import look_up_dns

            return await look_up_dns(config, query, self._guard)
        from pyspider_like.bridge.whois import look_up_whois

        try:
            return await asyncio.wait_for(look_up_whois(config, query, self._guard), config.fetch.timeout)
        except TimeoutError:
            return failure(Reason.TIMEOUT, f"the WHOIS server took over {config.fetch.timeout:g} s")

    async def _why_late(self, parser: str) -> str:
        why = await self._projects.why_late(parser) if self._projects and parser not in BUILT_IN else ""
        return f"no answer within the bridge's timeout of {self._timeout:g} s. {why}".strip()


def _log_record(request: BridgeRequest, entry: bytes, attempt: ParserResult, started: float) -> Record:
    # An unreadable request is logged without its options, which may hold cookies or a proxy's password.
    head = entry[:1] + entry[1 : LONGEST_TEXT * 4].partition(b"{")[0]
    query = request.query if request.parser else head.decode(errors="replace")
    texts = (request.id_text, request.parser, request.preset, mask_password(query[: LONGEST_TEXT * 4]))
    name, parser, preset, query = (text[:LONGEST_TEXT] for text in texts)
    status_code = attempt.fields.get("code") if request.parser in BUILT_IN else None
    return Record(started, name, parser, preset, query, time.time() - started, attempt.error, status_code)


def _retry_policy(config: ParserConfig, time_left: float) -> RetryPolicy:
    def backoff(retried: int) -> float:
        return random.uniform(*config.delay) or _PAUSE_BEFORE_RETRY * (retried + 1)

    return RetryPolicy(max(config.options.proxyretries - 1, 0), backoff, time_left, _SCRIPT_FAULTS)
