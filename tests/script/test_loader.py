"""Loading scripts, and the modules and projects that they import."""

import sys
import textwrap

import pytest

from pyspider_like.model.errors import ScriptError
from pyspider_like.model.page import Page
from pyspider_like.model.project import Project, Script, Timer
from pyspider_like.model.task import Kind, Options, Task
from pyspider_like.script.loading import loader
from pyspider_like.script.loading.source import comment_settings, read_script
from pyspider_like.script.running import time_limit
from pyspider_like.script.running.runner import run_page
from pyspider_like.testing import run_callback

IMPORT = "from pyspider.libs.base_handler import *\n"


def script(top="", value="1"):
    handler = (
        f"class Spider(BaseHandler):\n    @config(age=1)\n    def on_start(self):\n        return {value}\n"
    )
    return f"{IMPORT}{textwrap.dedent(top)}\n{handler}"


@pytest.fixture
def load():
    scripts = []

    def load(source, modules=None, name="p", **others):
        projects = {name: Project(name, each) for name, each in others.items()}
        scripts.append(loader.load(Project(name, Script(source, None, modules or {})), projects.get))
        return scripts[-1]

    finders = list(sys.meta_path)
    yield load
    for each in scripts:
        each.unload()
    time_limit.stop_watching()
    assert not [
        finder for finder in sys.meta_path if finder not in finders and isinstance(finder, loader.Importer)
    ]


def start(loaded):
    return run_page(loaded, Page(Task("p", "id", "data:,", Options("on_start", Kind.CALL)), "data:,"))


def results_of(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return run_callback(folder / "spider.py", "on_start").results


@pytest.mark.parametrize(
    ("first", "newline", "encoding"),
    [("", "\n", "utf-8-sig"), ("", "\r\n", "utf-8"), ("# coding: gbk\n", "\r\n", "gbk")],
)
def test_a_file_is_read_as_python_reads_it(tmp_path, first, newline, encoding):
    source = (first + script(value='"""中\n文"""')).replace("\n", newline)
    assert results_of(tmp_path, {"spider.py": source.encode(encoding)}) == ["中\n文"]


@pytest.mark.parametrize("encoding", ["utf-16", "gbk"])
def test_an_undeclared_encoding_is_told_what_to_do(tmp_path, encoding):
    with pytest.raises(ScriptError, match="Save it as UTF-8"):
        results_of(tmp_path, {"spider.py": script(value="'中'").encode(encoding)})


def test_stored_text_may_have_a_bom_and_odd_line_breaks(load):
    source = "\ufeff" + script("# \u2028 \x0c", "1 / 0").replace("\n", "\r\n")
    assert start(load(source)).track.error.endswith("(p.py, line 6: return 1 / 0)")


@pytest.mark.parametrize(
    "line",
    [
        'print "a"', "print'a'", "print a, b", "if 1: print 'a'", "print >>sys.stderr, 'a'", "exec 'a'",
        "raise ValueError, 'a'", "a = ur'a'", "a = 1 <> 2", "a = `1`", "a = 10L", "a = 0755", "import urllib2",
        "reload(sys)", "xrange(1)", "{}.has_key(1)", "from urllib import quote",
        "try: pass\nexcept Exception, e: pass", "if 1:\n        print 'a'\n\tpass",
    ],
)  # fmt: skip
def test_python_2_is_told_so_with_the_line(load, line):
    with pytest.raises(ScriptError, match=r"p\.py, line [234]: .*Python 2"):
        load(script(line))


@pytest.mark.parametrize(
    "line",
    [
        "print('a'", "if a == '2020-01-02' pass", "a = re.sub('[<>]', '' b)", "a = 'select `b`' c", "a = 'open 01",
        "a = = 1  # print a, 007", "a = '5L' 1", "a = long", "'a'.decode()", "import exceptions", "```python",
        "try: pass\nexcept KeyError, ValueError as e: pass", "if 1:\n        pass\n\tpass", "a = 1.05 2",
    ],
)  # fmt: skip
def test_a_python_3_typo_is_not_called_python_2(load, line):
    with pytest.raises(ScriptError, match=r"p\.py, line [234]") as caught:
        load(script(line))
    assert "Python 2" not in str(caught.value)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("", "no subclass of BaseHandler"),
        ("class A(BaseHandler): pass\nclass B(BaseHandler): pass", "several handlers, A and B"),
        ("sys.exit(2)", "SystemExit: 2 (p.py, line 2"),
        ("import lost", "Install it with pip"),
        ("from pyspider.database.mysql.mine import SQL", "Put a module of your own beside"),
        ("raise BaseException('odd')", "odd (p.py, line 2"),
        ("from projects import lost", "no project 'lost'"),
        ("class A(BaseHandler):\n def __init__(self): self.crawl('x')", "Move it to on_start. (p.py, line 3"),
        ("class A(BaseHandler): crawl_config = {'timeout': 'x'}", "timeout='x'"),
        ("class A(BaseHandler): crawl_config = {'host_delay': -1}", "host_delay="),
        ("class A(BaseHandler):\n @config(age='x')\n def a(self): pass", "age='x'"),
        ("class A(BaseHandler):\n @config(max_pages=1)\n def a(self): pass", "to crawl_config"),
        ("@config\ndef a(): pass", "in brackets"),
        ("every(0)", "above zero"),
        ("every(cron='daily')", "minute, hour"),
    ],
)
def test_a_script_that_cannot_run_says_why(load, source, words):
    with pytest.raises(ScriptError) as caught:
        load(IMPORT + source)
    assert words in str(caught.value)


@pytest.mark.parametrize(
    "rest",
    [
        "class B(A): pass",
        "B = A",
        "class Handler(A): pass\nclass C(BaseHandler): pass",
        "class C(BaseHandler): pass\n__handler_cls__ = A",
    ],
)
def test_which_class_is_the_handler(load, rest):
    assert start(load(f"{IMPORT}class A(BaseHandler):\n def on_start(self): return 1\n{rest}")).results == [
        "1"
    ]


def test_what_the_scheduler_is_told(load):
    loaded = load(
        IMPORT
        + textwrap.dedent("""
        class Handler(BaseHandler):
            crawl_config = {"timeout": 5, "host_delay": 2, "max_pages": 9, "header": {}}
            @every
            def a(self): pass
            @every(minutes=24 * 60 / 10, seconds=1)
            @config(agee=1)
            def b(self): pass
            @every(cron="0 6 * * *")
            def on_start(self): pass
        """)
    )
    info = loaded.info
    assert info.timers == (Timer("a", 60), Timer("b", 8641), Timer("on_start", 0, "0 6 * * *"))
    assert (info.fetch.timeout, info.host_delay, info.max_pages) == (5, (2, 2), 9)
    assert (info.has_on_start, info.has_on_finished) == (True, False)
    assert loaded.warnings == [
        "crawl_config has no option 'header', so it is ignored. Did you mean 'headers'?",
        "@config on b has no option 'agee', so it is ignored. Did you mean 'age'?",
    ]


@pytest.mark.parametrize(
    ("top", "value"),
    [
        ("from libs.base_handler import *", "1"),
        ("import pyspider.libs.utils, pyspider.result", "len(pyspider.libs.utils.md5string('')) - 31"),
        ("from dataclasses import *\nfrom pickle import *\n@dataclass\nclass A:\n n: 'int'", "loads(dumps(A(1))).n"),
        ("", "functools.reduce(min, [1, 2])"),
        ("import importlib.util\nfrom importlib import *\nfrom importlib import abc", "import_module('os').X_OK"),
        ("if __name__ == '__main__': sys.exit()", "1"),
    ],
)  # fmt: skip
def test_ordinary_python_works(load, top, value):
    assert start(load(script(top, value))).results == ["1"]


@pytest.mark.parametrize("top", ["", "import logging\nlogger = logging.getLogger(__name__)"])
def test_logging_of_any_level_is_kept(load, top):
    loaded = load(script(top, "logging.info('a') or logger.log(logging.DEBUG, 'b')"))
    assert start(loaded).track.log == "INFO: a\nDEBUG: b\n"


def test_modules_and_packages_beside_the_script(tmp_path):
    top = "from config import A\nimport pack.inner\nfrom plain.deep import leaf\nfrom . import near"
    files = {
        "spider.py": script(top, "[A, pack.inner.B, leaf.C, near.D]"),
        "config.py": "from other import A",
        "other.py": "A = 1",
        "pack/__init__.py": "B = 2",
        "pack/inner.py": "from . import B",
        "plain/deep/leaf.py": "C = 3",
        "near.py": "D = 4",
        "unused.py": "!",
    }
    assert results_of(tmp_path, files) == [[1, 2, 3, 4]]
    assert "unused.py" not in read_script(tmp_path / "spider.py").modules


def test_modules_imported_by_name(tmp_path):
    top = "import importlib\nfrom importlib import import_module\nkind = 'a'"
    calls = (
        "importlib.import_module('near'), import_module(f'plugins.{kind}'), import_module('.a', 'plugins')"
    )
    files = {
        "spider.py": script(top, f"[each.N for each in ({calls}, __import__('far'))]"),
        "near.py": "N = 1",
        "plugins/a.py": "N = 2",
        "far.py": "N = 3",
    }
    assert results_of(tmp_path, files) == [[1, 2, 2, 3]]


@pytest.mark.parametrize(
    "hang", ["time.sleep(100)", "class A(BaseHandler):\n def __init__(self): time.sleep(100)"]
)
def test_loading_has_a_time_limit(load, monkeypatch, hang):
    monkeypatch.setattr(loader, "LOAD_SECONDS", 0.05)
    with pytest.raises(ScriptError, match=r"loading took over 0.05 s.*p\.py, line [34]: .*sleep"):
        load(f"{IMPORT}import time\n{hang}")


def test_each_project_has_its_own_modules(load):
    source = script("import helpers", "helpers.N")
    other = Script(source, None, {"helpers.py": "N = 3"})
    first = load(source, {"helpers.py": "N = 1"})
    second = load(
        script(
            "import helpers\nfrom projects import other\nfrom projects.other import Spider as S",
            "[helpers.N, S().on_start()]",
        ),
        {"helpers.py": "N = 2"},
        name="q",
        other=other,
    )
    assert [start(each).results for each in (first, second)] == [["1"], ["[2,3]"]]
    assert "helpers" not in sys.modules


def test_a_script_is_stale_once_a_project_that_it_imports_changes(load):
    project = Project("p", Script(script("import projects.other")))
    loaded = load(project.script.source, other=Script("N = 1"))
    assert loaded.is_current(project, lambda name: Project(name, Script("N = 1")))
    assert not loaded.is_current(project, lambda name: Project(name, Script("N = 2")))


def test_a_failed_load_leaves_the_running_versions_lines(load):
    running = load(script(value="1 / 0"))
    with pytest.raises(ScriptError):
        load("broken(")
    assert "return 1 / 0" in start(running).track.error


def test_rate_comments():
    assert comment_settings("# rate: 20\r\n  #burst:inf\n  # rate: stars\n") == {
        "rate": 20,
        "burst": float("inf"),
    }
    with pytest.raises(ScriptError, match="line 2"):
        comment_settings("\n# rate: -1")
