"""Who may use the UI. It runs code, so there is always a login."""

import hashlib
import hmac
import math
import os
import secrets
import threading
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

from flask import Blueprint, current_app, g, jsonify, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from flask_wtf.csrf import generate_csrf
from werkzeug.exceptions import TooManyRequests, Unauthorized

from pyspider_like.launch.settings import WebSettings
from pyspider_like.model.errors import StorageError
from pyspider_like.storage.permissions import make_folder

from .sessions import SessionStore

TOKEN_FILE = "webui.token"
_SHORTEST_TOKEN = 16
_FREE_GUESSES = 5
_LONGEST_LOCK = 60.0
_MEMORY_SECONDS = 900
_ADDRESSES_REMEMBERED = 10_000

blueprint = Blueprint("login", __name__)


def read_token(folder: Path) -> str:
    """The login token. Its file is created on first use, readable only by its owner."""
    path = folder / TOKEN_FILE
    try:
        make_folder(folder)
        with (
            suppress(FileExistsError),
            open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file,
        ):
            file.write(secrets.token_urlsafe(24) + "\n")
        token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise StorageError(f"Cannot use {path}: {error.strerror}.") from None
    if len(token) < _SHORTEST_TOKEN:
        raise StorageError(
            f"{path} holds fewer than {_SHORTEST_TOKEN} characters. Delete it to get a new token."
        )
    return token


class Authenticator:
    """Checks the password, or the token if none is set, and locks out addresses that keep guessing."""

    def __init__(self, options: WebSettings, token: str) -> None:
        self.wants_password = options.password is not None
        self._expected = _digest(options.username or "", options.password or token)
        # Changing the token or the password logs everyone out.
        self.session_key = hmac.digest(token.encode(), self._expected, "sha256")
        # Not from the password, so that changing it loses no draft.
        self.draft_key = hmac.digest(token.encode(), b"drafts", "sha256")
        self._lock = threading.Lock()
        self._failures: dict[str, tuple[int, float]] = {}  # by address: how many, and when the last was

    def accepts(self, username: str, secret: str) -> bool:
        address, now = request.remote_addr or "", time.monotonic()
        with self._lock:
            failures, last = self._failures.get(address, (0, -math.inf))
            failures = failures if now - last < _MEMORY_SECONDS else 0
            excess = failures - _FREE_GUESSES
            lock = min(2.0 ** min(excess, 10), _LONGEST_LOCK) if excess >= 0 else 0
            # A token cannot be guessed, so a stale one need not lock out others at that address.
            if self.wants_password and (wait := math.ceil(last + lock - now) if failures else 0) > 0:
                raise TooManyRequests(f"Too many wrong passwords. Try again in {wait} s.", retry_after=wait)
            if hmac.compare_digest(_digest(username if self.wants_password else "", secret), self._expected):
                return True
            if len(self._failures) >= _ADDRESSES_REMEMBERED:
                del self._failures[next(iter(self._failures))]
            self._failures[address] = failures + 1, now
        return False


def public_name(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()[:8]


def _digest(username: str, secret: str) -> bytes:
    return hashlib.sha256(repr((username, secret)).encode()).digest()


def _authenticator() -> Authenticator:
    authenticator: Authenticator = current_app.extensions["authenticator"]
    return authenticator


def _sessions() -> SessionStore:
    sessions: SessionStore = current_app.extensions["sessions"]
    return sessions


def is_api_request() -> bool:
    """Such a request gets its errors as JSON, and is never redirected to the login page."""
    return request.path.startswith(("/api/", "/results/dump/", "/login/csrf-token"))


def require_login() -> ResponseReturnValue | None:
    """None if the request may go on. Sets `g.by_cookie`: a request that logs in by cookie needs a CSRF token."""
    authenticator, given = _authenticator(), request.authorization
    g.by_cookie = False
    if given is not None and given.type in ("basic", "bearer"):
        if authenticator.accepts(given.username or "", given.token or given.password or ""):
            return None
    elif "token" in request.args and request.method == "GET" and (redirection := _log_in_by_link()):
        return redirection
    elif _sessions().is_open(session.get("id")):
        g.by_cookie = True
        return None
    else:
        session.pop("id", None)
    if given is not None or is_api_request():
        way = (
            "--username and --password by HTTP Basic"
            if authenticator.wants_password
            else "the token as a Bearer token"
        )
        raise Unauthorized(f"Log in first, or send {way}.")
    # The login ends in a GET, which the address of a form such as Log out does not take.
    can_return = request.url_rule is not None and "GET" in (request.url_rule.methods or ())
    return redirect(url_for("login.login", next=request.full_path.rstrip("?") if can_return else None))


def _log_in_by_link() -> ResponseReturnValue | None:
    """A redirection that takes the token out of the address, or None for an API request whose token is refused."""
    authenticator = _authenticator()
    rest = urlencode([pair for pair in request.args.items(multi=True) if pair[0] != "token"])
    target = _local(request.path + (f"?{rest}" if rest else ""))
    if not authenticator.wants_password and authenticator.accepts("", request.args["token"]):
        _open_session()
    elif is_api_request():
        return None
    elif not _sessions().is_open(session.get("id")):
        session.pop("id", None)
        return redirect(url_for("login.login", next=target, link="refused"))
    return redirect(target)


def _open_session() -> None:
    _sessions().close(session.get("id"))  # or a copy of the earlier cookie would outlive Log out
    session["id"] = _sessions().open()
    session.permanent = True


def _local(target: str) -> str:
    is_ours = (
        target.startswith("/") and not target.startswith("//") and "\\" not in target and target.isprintable()
    )
    return target if is_ours else "/"


@blueprint.route("/login", methods=["GET", "POST"])
def login() -> ResponseReturnValue:
    authenticator, error, status = _authenticator(), None, 200
    if request.method == "POST":
        secret = request.form.get("secret", "")
        # People paste the whole link as often as the token in it.
        secret = secret if authenticator.wants_password else secret.strip().rpartition("token=")[2]
        try:
            if authenticator.accepts(request.form.get("username", ""), secret):
                _open_session()
                return redirect(_local(request.args.get("next", "/")))
            error = (
                "Wrong user name or password." if authenticator.wants_password else "That is not the token."
            )
            status = 401
        except TooManyRequests as refusal:
            error, status = refusal.description, 429
    return render_template("login.html", wants_password=authenticator.wants_password, error=error), status


@blueprint.get("/login/csrf-token")
def renew_csrf_token() -> ResponseReturnValue:
    """For a page that was loaded before this login."""
    return jsonify(generate_csrf())


@blueprint.app_template_global()
def draft_key() -> str:
    """The key that encrypts the editor's drafts in the browser. Only a page behind the login may show it."""
    return _authenticator().draft_key.hex()


@blueprint.post("/logout")
def logout() -> ResponseReturnValue:
    _sessions().close(session.pop("id", None))  # the CSRF token stays, for the forms in other tabs
    return redirect(url_for("login.login"))
