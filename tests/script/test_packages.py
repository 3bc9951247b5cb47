"""The modules and files that are stored with a script."""

import json
import shutil
import signal
import sys
from pathlib import Path

import msgspec
import pytest

import pyspider_like
from pyspider_like.model.errors import ScriptError
from pyspider_like.model.project import Project, Script
from pyspider_like.model.urls import md5string
from pyspider_like.script.loading import data_files, loader
from pyspider_like.script.loading.source import read_script
from pyspider_like.script.running import time_limit
from tests.rigs.support import until
from tests.rigs.web import start_web

TOP = """import importlib.resources, os, pkgutil
from importlib import resources
from importlib.resources import files
from pathlib import Path
from pyspider_like import BaseHandler
"""
SHOP = {
    "spiders/a.py": TOP
    + """from common import prices
class Handler(BaseHandler):
    def on_start(self):
        return [prices.selectors(), Path(__file__).with_name("near.txt").read_text()]
""",
    "spiders/near.txt": "near",
    "common/prices.py": "import pathlib\nselectors = pathlib.Path(__file__).with_name('selectors.json').read_text",
    "common/selectors.json": "1",
}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "share"))
    yield tmp_path / "cache"
    time_limit.stop_watching()


@pytest.fixture
def root(tmp_path):
    return tmp_path / "shop"


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)


def read(root, value, files, top=""):
    """A script whose `on_start` returns `value`."""
    source = f"{TOP}{top}\nclass Handler(BaseHandler):\n    def on_start(self):\n        return {value}\n"
    write(root, {"spiders/a.py": source, **files})
    return read_script(root / "spiders/a.py")


def value_of(script):
    stored = msgspec.json.decode(msgspec.json.encode(script), type=Script)
    loaded = loader.load(Project("p", stored), lambda _: None)
    try:
        return loaded.handler.on_start()
    finally:
        loaded.unload()


@pytest.mark.parametrize(
    ("value", "file"),
    [
        ("Path(__file__).with_name('s.json').read_text()", "spiders/s.json"),
        ("Path(__file__).resolve().with_suffix('.bin').read_text()", "spiders/a.bin"),
        ("Path(os.path.join(os.path.dirname(__file__), 'in', 's.dat')).read_text()", "spiders/in/s.dat"),
        ("Path(os.path.dirname(__file__) + '/in/s.dat').read_text()", "spiders/in/s.dat"),
        ("Path(__file__).with_name(f's_{1}.json').read_text()", "spiders/s_1.json"),
        ("next((Path(__file__).parent / 'sites').glob('*.yaml')).read_text()", "spiders/sites/x.yaml"),
        ("(Path(__file__).parents[1] / 's.json').read_text()", "s.json"),
        ("(Path(__file__).parent / '../data/s.csv').read_text()", "data/s.csv"),
        ("(Path(__file__).parents[1] / 'spiders/s.json').read_text()", "spiders/s.json"),
        ("files('common').joinpath('s.json').read_text()", "common/s.json"),
        ("next((files('common') / 'deep').iterdir()).read_text()", "common/deep/s.json"),
        ("resources.files('assets').joinpath('s.json').read_text()", "assets/s.json"),
        ("importlib.resources.files(__package__).joinpath('s.json').read_text()", "spiders/s.json"),
        ("pkgutil.get_data('common', 's.json').decode()", "common/s.json"),
        ("__import__('common').own('s')", "common/s.json"),
    ],
)
def test_a_file_is_there_without_the_original_folder(root, value, file):
    own = "from importlib.resources import files\nown = lambda n: (files(__name__) / f'{n}.json').read_text()"
    script = read(root, value, {file: "found", "common/__init__.py": own, "data/taskdb.sqlite": ""})
    shutil.rmtree(root)
    assert value_of(script) == "found"


@pytest.mark.parametrize(
    "top",
    [
        "from common.n import N",
        "from ..common.n import N",
        "from spiders.base import N",
        "from base import N",
        "N = importlib.import_module('common.n').N",
    ],
)
def test_a_sibling_package_is_imported(root, top):
    files = {
        "common/n.py": "from top import N",
        "top.py": "N = 7",
        "spiders/base.py": "from ..common.n import N",
    }
    script = read(root, "N", files, top)
    shutil.rmtree(root)
    assert value_of(script) == 7


def test_the_search_ends_at_the_root(root, monkeypatch):
    write(root, {"far.py": "", "a/near.py": "", "a/msgspec.py": "", "a/b/s.py": "import far, near, msgspec"})
    assert list(read_script(root / "a/b/s.py").modules) == ["../near.py"]
    monkeypatch.chdir(root)
    monkeypatch.delitem(sys.modules, "msgspec")
    assert list(read_script(Path("a/b/../b/s.py")).modules) == ["../../far.py", "../near.py"]
    write(root, {"a/b/pyproject.toml": ""})
    assert not read_script(root / "a/b/s.py").modules


def test_a_folder_that_anyone_can_write_to_is_not_searched(root):
    write(root, {"planted.py": "", "a/s.py": "import planted"})
    root.chmod(0o1777)
    assert not read_script(root / "a/s.py").modules


def test_nothing_private_is_swept_in(root, tmp_path, caplog):
    unwanted = {
        ".env": "A=1",
        "prod.env": "A=1",
        "api_keys.txt": "k",
        "account.json": '{"k": "-----BEGIN PRIVATE KEY-----"}',
        "config.json": '{"secrets": {"A": "b"}}',
        "db.yaml": "password: hunter2",
        "books.json": '[\n{"taskid": "1", "url": "u"}]',
        "books.csv": "\ufeffurl,title,taskid,updatetime\n",
        "model.bin": "",
        "env/pyvenv.cfg": "",
        "env/lib/x.py": "",
        "state/taskdb.sqlite": "",
        "state/a.json": "",
        "state/downloads/x.py": "",
        "output/a.json": "",
        ".hidden/a.json": "",
    }
    files = {f"{folder}/{name}": text for name, text in unwanted.items() for folder in ("common", "spiders")}
    write(tmp_path, {"outside.json": "1", "shop/common/good.json": "1", "shop/spiders/other.json": "1"})
    (root / "common/link.json").symlink_to(tmp_path / "outside.json")
    names = (
        "[Path(__file__).with_name(n) for n in ('.env', 'prod.env', 'config.json', 'account.json', '*.json')]"
    )
    script = read(root, names, {**files, "common/__init__.py": ""}, "import common")
    assert (list(script.files), list(script.modules)) == (["../common/good.json"], ["../common/__init__.py"])
    assert "config.json is not stored with a.py, since it looks like a config file" in caplog.text


def test_a_file_that_only_its_ending_asks_for_is_left_with_a_warning(root, caplog):
    files = {"spiders/shop.json": "1", "spiders/out.json": '{"taskid": "1"}'}
    assert not read(root, "Path(__file__).with_name(f'{self.site}.json')", files).files
    assert [message.split()[0] for message in caplog.messages] == ["shop.json"]


def test_a_script_that_cannot_read_its_files_stores_none_and_keeps_its_digest(root):
    write(root, {"a.py": "import common", "common/__init__.py": "", "common/s.json": "1"})
    script = read_script(root / "a.py")
    stored = {"source": "import common", "path": str(root / "a.py"), "modules": {"common/__init__.py": ""}}
    assert msgspec.to_builtins(script) == stored
    assert loader.digest_of(Project("p", script)) == md5string(
        '["import common",{"common/__init__.py":""},{}]'
    )


def test_too_much_is_refused_until_it_is_left_local(root, monkeypatch):
    value = "[len(Path(__file__).with_name(name).read_text()) for name in ('big.csv', 's.json')]"
    files = {"spiders/big.csv": "x" * (data_files.MOST_BYTES + 1), "spiders/s.json": "1"}
    with pytest.raises(
        ScriptError, match=r"over 4 MiB, and the largest is big\.csv.*# local-files: big\.csv"
    ):
        read(root, value, files)
    script = read(root, value, {}, "# local-files: other, big.*")
    assert (list(script.files), value_of(script)) == (["s.json"], [data_files.MOST_BYTES + 1, 1])
    monkeypatch.setattr(data_files, "MOST_FILES", 2)
    with pytest.raises(ScriptError, match=r"more than 2.*# local-files: many"):
        read(
            root, "(Path(__file__).parent / 'many').exists()", {f"spiders/many/{n}.txt": "" for n in range(3)}
        )


def test_output_that_has_grown_does_not_stop_its_script(root, caplog):
    files = {"spiders/seen.txt": "x" * (data_files.MOST_BYTES + 1)}
    value_of(
        read(root, "keep(Path(__file__).with_name('seen.txt'))", files, "keep = lambda f: f.write_text('1')")
    )
    assert (root / "spiders/seen.txt").read_text() == "1"
    assert "none is stored" in caplog.text


def test_what_a_script_writes_beside_itself_stays_there_and_is_no_edit(root):
    top = "HERE = Path(__file__).parent\nOUT = HERE / 'seen.txt'"
    value = "OUT.write_text((HERE / 's.json').read_text())"
    script = read(root, value, {"spiders/s.json": "1"}, top)
    value_of(script)
    assert (root / "spiders/seen.txt").read_text() == "1"
    assert read_script(root / "spiders/a.py") == script
    write(root, {"spiders/s.json": "unsaved", "spiders/seen.txt": ""})
    value_of(script)
    assert (root / "spiders/seen.txt").read_text() == "unsaved"


@pytest.mark.parametrize(
    "value",
    [
        "(HERE / 'OUT'.lower()).write_text('1')",
        "keep(HERE / 'OUT'.lower())",
        "open(os.path.join(HERE, 'OUT'.lower()), 'W'.lower()).close()",
        "__import__('shutil').copy(HERE / 's.json', dst=HERE / 'OUT'.lower())",
    ],
)
@pytest.mark.parametrize("edit", [{}, {"spiders/s.json": "2"}])
def test_output_of_any_name_lands_beside_the_script(root, value, edit):
    top = "HERE = Path(__file__).parent\n(HERE / 's.json').read_text()\ndef keep(file): file.touch()"
    script = read(root, value, {"spiders/s.json": "1"}, top)
    write(root, edit)
    value_of(script)
    assert (root / "spiders/out").exists()


def test_output_on_another_machine_is_kept_out_of_the_cache_and_announced(root, tmp_path, caplog):
    top = "HERE = Path(__file__).parent\n(HERE / 's.json').read_text()"
    script = read(root, "(HERE / 'out').write_text('1')", {"spiders/s.json": "1"}, top)
    shutil.rmtree(root)
    value_of(script)
    (output,) = tmp_path.rglob("out")
    assert output.is_relative_to(tmp_path / "share") and str(output.parent) in caplog.text


def test_a_script_that_only_reads_gets_its_saved_files(root):
    top = "HERE = Path(__file__).parent\ndef load(file):\n    with open(file, 'r') as f: return f.read()"
    script = read(root, "load(HERE / 's.json')", {"spiders/s.json": "1"}, top)
    write(root, {"spiders/s.json": "2"})
    assert value_of(script) == "1"


@pytest.mark.parametrize(
    ("content", "is_stored"),
    [
        ("[db]\npassword = hunter2", False),
        ('{"url": "postgresql://me:hunter2@127.0.0.1/shop"}', False),
        ('[{"name": "sid", "value": "1", "httpOnly": true}]', False),
        ('{"password": "input[name=pw]", "token": "#csrf"}', True),
    ],
)
def test_a_named_file_with_a_login_stays_on_its_machine(root, content, is_stored):
    script = read(root, "Path(__file__).with_name('site.cfg').read_text()", {"spiders/site.cfg": content})
    assert (bool(script.files), value_of(script)) == (is_stored, content)


def test_a_running_script_sees_no_unsaved_edit(root):
    write(root, SHOP)
    project = Project("p", read_script(root / "spiders/a.py"))
    loaded = loader.load(project, lambda _: None)
    write(root, {"common/selectors.json": "2"})
    assert loaded.handler.on_start() == ["1", "near"]
    assert not loaded.is_current(Project("p", read_script(root / "spiders/a.py")), lambda _: None)
    loaded.unload()


@pytest.mark.parametrize("key", ["{}/x", "a/../../../x", "../" * 40 + "x", "..\\..\\x", "..", "", "a\0"])
def test_a_stored_path_cannot_lead_out(root, tmp_path, key):
    script = msgspec.structs.replace(read(root, "1", {}), files={key.format(tmp_path): b"1"})
    with pytest.raises(ScriptError, match="stored path"):
        value_of(script)
    assert not list(tmp_path.rglob("x"))


def test_unpacking_mends_its_folder_and_writes_through_no_link(root, cache, tmp_path):
    write(root, SHOP)
    script = read_script(root / "spiders/a.py")
    value_of(script)
    (folder,) = cache.rglob("shop")
    (tmp_path / "elsewhere").mkdir()
    shutil.rmtree(folder / "common")
    (folder / "common").symlink_to(tmp_path / "elsewhere")
    (folder / "spiders/near.txt").write_text("changed")
    assert value_of(script) == ["1", "near"]
    assert not list((tmp_path / "elsewhere").iterdir())


def test_one_and_the_library(cli, root):
    write(root, SHOP)
    assert cli.results("one", "shop/spiders/a.py") == [["1", "near"]]
    assert list(pyspider_like.run(root / "spiders/a.py")) == [["1", "near"]]


def test_an_edit_reaches_a_processor_and_the_debugger_that_lack_the_folder(cli, root):
    write(root, SHOP)
    watch = cli.start("project", "add", "shop/spiders/a.py", "--watch")
    watch.wait_for("Watching")
    write(root, {"common/selectors.json": "2"})
    watch.wait_for("Saved")
    assert watch.stop(signal.SIGINT) == 0
    shutil.rmtree(root)
    web = start_web(cli)
    assert web.post("/projects/a/debug")["results"] == [["2", "near"]]
    web.post("/projects/a/versions/1/restore")
    cli.run("project", "start", "a")
    assert json.loads(until(lambda: cli.run("export", "a").stdout))["result"] == ["1", "near"]
