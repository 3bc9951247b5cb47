"""The JSON REST API. Importing each module registers its routes."""

from . import data, debugging, openapi, projects, scripts
from .routing import blueprint

__all__ = ["blueprint", "data", "debugging", "openapi", "projects", "scripts"]
