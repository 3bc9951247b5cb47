"""Putting the Flask application together."""

import logging

from flask import Flask, Response, render_template, request
from flask_bootstrap import Bootstrap5
from flask_wtf.csrf import CSRFError
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from pyspider_like.launch.settings import WebSettings
from pyspider_like.model import errors
from pyspider_like.script.loading.source import LARGEST_SCRIPT
from pyspider_like.search.searcher import Searcher

from . import formatting, guards, login, pages, previews, run_pages, search
from .api import blueprint as api
from .api.routing import as_json
from .services import Services
from .sessions import LIFETIME, SessionStore

log = logging.getLogger(__name__)

LARGEST_REQUEST = LARGEST_SCRIPT
_STATUSES = {
    errors.MissingError: 404,
    errors.ConflictError: 409,
    errors.ScriptError: 422,
    errors.StorageError: 503,
    errors.QueueError: 503,
    errors.SearchError: 503,
}


def _bare_app(options: WebSettings, searcher: Searcher) -> Flask:
    app = Flask(__name__)
    app.extensions["searcher"] = searcher
    app.config.update(MAX_CONTENT_LENGTH=LARGEST_REQUEST, BOOTSTRAP_SERVE_LOCAL=True)
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    Bootstrap5(app)
    guards.install(app, options)
    formatting.install(app)
    app.register_error_handler(Exception, _error_response)
    return app


def create_public_app(options: WebSettings, searcher: Searcher) -> Flask:
    """The application of --public-search. It has only the routes of the search, so it needs no login."""
    app = _bare_app(options, searcher)
    app.jinja_env.globals["is_public"] = True
    search.add_public_routes(app)
    return app


def create_app(services: Services, searcher: Searcher, token: str) -> Flask:
    app = _bare_app(services.settings.webui, searcher)
    authenticator = login.Authenticator(services.settings.webui, token)
    app.extensions.update(
        services=services, authenticator=authenticator, sessions=SessionStore(services.settings.folder)
    )
    app.config.update(
        SECRET_KEY=authenticator.session_key,
        # Cookies do not tell ports apart, so two installations on one host need two names.
        SESSION_COOKIE_NAME=f"pyspider_like_{login.public_name(token)}",
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_REFRESH_EACH_REQUEST=False,
        PERMANENT_SESSION_LIFETIME=LIFETIME,
        WTF_CSRF_CHECK_DEFAULT=False,
        WTF_CSRF_TIME_LIMIT=None,
    )
    app.jinja_env.globals["has_bridge"] = services.settings.bridge_redis is not None
    guards.install_login(app)
    for module in (login, pages, run_pages, previews, search):
        app.register_blueprint(module.blueprint)
    app.register_blueprint(api)
    return app


def _error_response(error: Exception) -> Response:
    headers: list[tuple[str, str]] = []
    if isinstance(error, CSRFError):
        status, message = 403, "This page is older than your login. Load it again."
    elif isinstance(error, RequestEntityTooLarge):
        status, message = 413, f"A request may be {LARGEST_REQUEST // 2**20} MiB at most."
    elif isinstance(error, HTTPException):
        status, message = error.code or 500, error.description or error.name
        headers = [header for header in error.get_headers() if header[0] != "Content-Type"]
    elif isinstance(error, errors.CrawlError):
        status, message = _STATUSES.get(type(error), 400), str(error)
    else:
        log.error("%s %s failed.", request.method, request.path, exc_info=error)
        status, message = 500, "Something went wrong on the server. Its log says what."
    # The export form sends a browser to the API, and a browser needs HTML.
    if login.is_api_request() and "text/html" not in request.headers.get("Accept", ""):
        details = {key: getattr(error, key) for key in ("field", "line", "version") if hasattr(error, key)}
        response = as_json({"error": message, **details}, status)
    else:
        response = Response(render_template("error.html", status=status, message=message), status)
    response.headers.extend(headers)
    return response
