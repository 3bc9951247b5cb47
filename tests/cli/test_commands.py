"""Commands are imported when they are called."""

import json
import subprocess
import sys

import pytest

from pyspider_like.cli.commands import PLACEHOLDERS, loaded
from tests.rigs.support import ROOT

HEAVY = {"sqlalchemy", "tornado", "redis", "pycurl", "lxml", "flask", "rich", "requests"}


def imported_by(*arguments):
    code = "import sys; from pyspider_like.cli import root; root.main(standalone_mode=False); print(*sys.modules)"
    return set(
        subprocess.check_output([sys.executable, "-c", code, *arguments], cwd=ROOT, text=True)
        .splitlines()[-1]
        .split()
    )


@pytest.mark.parametrize("name", PLACEHOLDERS)
def test_the_table_has_each_commands_own_summary(name):
    assert PLACEHOLDERS[name].get_short_help_str(200) == loaded(PLACEHOLDERS[name]).get_short_help_str(200)


def test_help_imports_no_command():
    assert not imported_by("--help") & {*HEAVY, "msgspec", "asyncio", "pyspider_like.cli.options"}


def test_reading_every_section_of_a_config_file_imports_no_heavy_library(tmp_path):
    config = tmp_path / "config.json"
    config.write_text(json.dumps({name: {} for name in PLACEHOLDERS if name != "import-pyspider"}))
    assert not imported_by("-c", config, "one", "--help") & HEAVY
