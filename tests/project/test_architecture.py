"""The architecture page names code that exists, and the code names each class once."""

import ast
import importlib
import re
from collections import Counter
from functools import reduce

from tests.rigs.support import ROOT


def test_each_function_on_a_tasks_path_exists():
    text = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    places = re.findall(r"`([\w/]+)\.py`: `([\w.]+)`", text)
    assert len(places) > 20
    for path, name in places:
        module = importlib.import_module(f"pyspider_like.{path.replace('/', '.')}")
        assert reduce(getattr, name.split("."), module).__module__ == module.__name__


def test_no_two_classes_share_a_name():
    sources = [
        *(ROOT / "pyspider_like").rglob("*.py"),
        *(ROOT / "webui").glob("*.py"),
        *ROOT.glob("webui/api/*.py"),
    ]
    trees = [ast.parse(path.read_bytes()) for path in sources]
    names = Counter(
        node.name.lstrip("_") for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == ["Handler"]  # the demo's scripts
