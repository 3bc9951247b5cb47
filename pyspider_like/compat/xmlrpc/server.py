"""The XML-RPC server, and who may call it."""

import asyncio
import base64
import hmac
import inspect
import logging
import re
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any
from xml.parsers import expat
from xmlrpc import client

from tornado import web

from pyspider_like.model.errors import CrawlError
from pyspider_like.runtime.listener import is_loopback, listening
from pyspider_like.runtime.local_users import is_other_user

log = logging.getLogger(__name__)

Methods = Mapping[str, Callable[..., Any]]

LARGEST_REQUEST = 16 * 2**20
# The codes that XML-RPC servers have agreed on.
_NOT_XML, _NO_SUCH_METHOD, _BAD_ARGUMENTS, _INTERNAL, _REFUSED = -32700, -32601, -32602, -32603, -32500
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def serving(methods: Methods, host: str, port: int, secret: str | None) -> AbstractAsyncContextManager[str]:
    """A method that is not a coroutine runs in a thread."""
    application = web.Application(
        [(r"/(?:RPC2)?", _CallHandler, {"methods": methods, "secret": secret})], log_function=lambda _: None
    )
    # Room to say what is wrong with a request that is a little too large. A larger one is hung up on.
    return listening(application, host, port, "--xmlrpc-port or --xmlrpc-host", LARGEST_REQUEST * 2)


def _read_call(body: bytes) -> tuple[str, tuple[Any, ...]]:
    def refuse_doctype(*_: object) -> None:
        raise ValueError("it has a DOCTYPE, and entities are not expanded")

    reader: Any = client.Unmarshaller(use_builtin_types=True)
    reader.xml(None, None)  # the parser gives text, which needs no decoding
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartDoctypeDeclHandler = refuse_doctype
    parser.StartElementHandler, parser.EndElementHandler = reader.start, reader.end
    parser.CharacterDataHandler = reader.data
    try:
        parser.Parse(body, True)
        return reader.getmethodname() or "", reader.close()
    except Exception as error:
        raise client.Fault(_NOT_XML, f"The request is not an XML-RPC call: {error}.") from None


@web.stream_request_body
class _CallHandler(web.RequestHandler):
    SUPPORTED_METHODS = ("POST",)

    def initialize(self, methods: Methods, secret: str | None) -> None:
        self._methods = methods
        self._secret = secret
        self._body = bytearray()
        self._refusal: tuple[int, str] | None = None

    def prepare(self) -> None:
        headers = self.request.headers
        connection: Any = self.request.connection
        # A browser names the page's origin on every POST, and a plain form cannot claim to be XML.
        if "Origin" in headers or "Sec-Fetch-Site" in headers:
            self._refusal = 403, "Web pages may not call this server"
        elif self._secret is None and not is_loopback(self.request.host_name):
            self._refusal = 403, "Without --xmlrpc-secret, call this server by a loopback address"
        elif self._secret is None and is_other_user(connection.stream.socket):
            why = "Without --xmlrpc-secret, only root and the user who runs this server may call it"
            self._refusal = 403, why
            # The user of a caller that has hung up is unknown, and that caller will see no answer.
            log.warning("Refused an XML-RPC call from another user, or from a caller that hung up. %s.", why)
        elif self._secret is not None and not self._knows_secret(self._secret):
            self.set_header("WWW-Authenticate", 'Basic realm="XML-RPC"')
            self._refusal = 401, "Send --xmlrpc-secret as the password of HTTP Basic"
        elif headers.get("Content-Type", "").partition(";")[0].lower() not in ("text/xml", "application/xml"):
            self._refusal = 415, "Send the call as text/xml"

    def _knows_secret(self, secret: str) -> bool:
        scheme, _, encoded = self.request.headers.get("Authorization", "").partition(" ")
        try:
            password = base64.b64decode(encoded).partition(b":")[2]
        except ValueError:
            return False
        return scheme.lower() == "basic" and hmac.compare_digest(password, secret.encode())

    def data_received(self, chunk: bytes) -> None:
        """A refused body is read and dropped: a client that is still sending would never see the answer."""
        if self._refusal is None:
            self._body += chunk
            if len(self._body) > LARGEST_REQUEST:
                self._refusal = 413, f"A call may be {LARGEST_REQUEST // 2**20} MiB at most"

    async def post(self) -> None:
        if self._refusal is not None:
            self.set_status(*self._refusal)  # as the reason phrase, which is all that Python's client shows
            self.set_header("Content-Type", "text/plain")
            self.write(self._refusal[1] + ".\n")
            return
        answer: tuple[Any] | client.Fault
        try:
            answer = (await self._call(*_read_call(bytes(self._body))),)
        except client.Fault as fault:
            answer = fault
        self.set_header("Content-Type", "text/xml")
        self.write(_NOT_IN_XML.sub("\ufffd", client.dumps(answer, methodresponse=True, allow_none=True)))

    async def _call(self, name: str, arguments: tuple[Any, ...]) -> Any:
        if name == "system.listMethods":
            return sorted(self._methods)
        if (method := self._methods.get(name)) is None:
            known = ", ".join(sorted(self._methods))
            raise client.Fault(_NO_SUCH_METHOD, f"There is no method {name!r:.80}. There are: {known}.")
        try:
            inspect.signature(method).bind(*arguments)
        except TypeError as error:
            raise client.Fault(_BAD_ARGUMENTS, f"{name}: {error}.") from None
        try:
            if inspect.iscoroutinefunction(method):
                return await method(*arguments)
            return await asyncio.to_thread(method, *arguments)
        except CrawlError as error:
            raise client.Fault(_REFUSED, str(error)) from None
        except Exception as error:
            log.exception("The XML-RPC method %s failed.", name)
            raise client.Fault(
                _INTERNAL, f"{name} failed with {type(error).__name__}; see the log."
            ) from None
