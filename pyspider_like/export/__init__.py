"""Writing results out. Each format turns a stream of results into a stream of bytes."""

from pyspider_like.export.feed import ResultFeed
from pyspider_like.export.files import whole_file
from pyspider_like.export.formats import FORMATS, Format, format_for
from pyspider_like.export.job import ExportJob, parse_fields
from pyspider_like.export.since import parse_since
from pyspider_like.export.text import write_json_lines

__all__ = [
    "FORMATS",
    "ExportJob",
    "Format",
    "ResultFeed",
    "format_for",
    "parse_fields",
    "parse_since",
    "whole_file",
    "write_json_lines",
]
