"""In a checkout, this points `pyspider_like.webui` at the top-level `webui/`. A wheel holds that folder instead."""

from pathlib import Path

__path__ = [str(Path(__file__).parents[2] / "webui")]
