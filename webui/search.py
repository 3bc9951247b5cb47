"""The search page, and the application that serves it alone to anyone."""

from typing import Any

from flask import Blueprint, Flask, render_template
from werkzeug.exceptions import ServiceUnavailable

from pyspider_like.model.errors import SearchError, StorageError
from pyspider_like.search.query import parse
from pyspider_like.search.searcher import DEEPEST, pieces

from .api import search as api
from .api.routing import as_json, query_as

blueprint = Blueprint("search", __name__)
blueprint.add_app_template_filter(pieces)


@blueprint.get("/search")
def page() -> str:
    query = query_as(api.SearchQuery)
    found = api.search_results(query) if parse(query.q).wanted else None
    has_more = found is not None and query.page * query.limit < min(found.total, DEEPEST)
    can_search = bool(found and found.counts) or bool(api.searcher().editions())
    warnings = found.warnings if found else api.searcher().warnings(query.projects)
    return render_template(
        "search.html", query=query, found=found, has_more=has_more, can_search=can_search, warnings=warnings
    )


def add_public_routes(app: Flask) -> None:
    app.register_blueprint(blueprint)
    app.add_url_rule("/", "home", page)
    app.add_url_rule("/api/search", "hits", lambda: as_json(api.search_results(query_as(api.SearchQuery))))
    app.add_url_rule(
        "/api/suggestions", "titles", lambda: as_json(api.suggest_titles(query_as(api.SearchText)))
    )

    @app.errorhandler(SearchError)
    @app.errorhandler(StorageError)
    def withhold(error: Exception) -> Any:
        """These errors name our files and servers, so the public gets a general message."""
        app.logger.warning("%s", error)
        return app.handle_user_exception(ServiceUnavailable("Search is not available just now."))
