"""The data folder and its databases are for their owner alone."""

import os
import stat
from contextlib import contextmanager

import pytest

from pyspider_like.launch.operating import open_control
from pyspider_like.launch.settings import Settings
from pyspider_like.model.outcome import Outcome
from pyspider_like.search.index import open_index
from pyspider_like.search.indexer import catch_up


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def database_modes(folder):
    return {mode(path) for path in folder.glob("*.sqlite*")}


@contextmanager
def in_use(folder, **settings):
    with open_control(Settings(data_path=str(folder), **settings), waking=False) as control:
        control.search.declare("p", ("title",))
        control.results.write([Outcome("p", 1, "t", "http://a.test/", results=['{"title":"x"}'])])
        catch_up(control.search, open_index(None, folder))
        yield


def open_to_all(folder):
    """As earlier versions left it."""
    folder.chmod(0o755)
    for path in folder.iterdir():
        path.chmod(0o644)


def test_a_new_folder_and_an_old_one(tmp_path):
    folder = tmp_path / "data"
    with in_use(folder):
        assert {"search.sqlite", "resultdb.sqlite-wal", "resultdb.sqlite-shm"} <= set(os.listdir(folder))
        assert (mode(folder), database_modes(folder)) == (0o700, {0o600})
        open_to_all(folder)
        with in_use(folder):
            assert (mode(folder), database_modes(folder)) == (0o700, {0o600})


@pytest.mark.parametrize("use", ["working folder", "other files", "sticky"])
def test_a_folder_with_other_uses_keeps_its_mode(tmp_path, monkeypatch, use):
    tmp_path.chmod(before := 0o1777 if use == "sticky" else 0o755)
    if use == "working folder":
        monkeypatch.chdir(tmp_path)
    elif use == "other files":
        (tmp_path / "notes.txt").touch()
    with in_use(tmp_path):
        assert (mode(tmp_path), database_modes(tmp_path)) == (before, {0o600})


def test_a_database_elsewhere(tmp_path):
    (other := tmp_path / "other").mkdir()
    for _ in ("new", "old"):
        with in_use(tmp_path / "data", resultdb=f"sqlite:///{other}/mine.sqlite"):
            assert (mode(other), database_modes(other)) == (0o755, {0o600})
            open_to_all(other)


def test_a_failing_chmod_stops_nothing(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    with in_use(tmp_path):
        open_to_all(tmp_path)
    monkeypatch.setattr(os, "chmod", refuse)
    with in_use(tmp_path):
        assert mode(tmp_path) == 0o755
