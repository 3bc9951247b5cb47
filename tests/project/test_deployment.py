"""The Docker files and the example config, as far as they can be checked with no Docker engine."""

import json
import re
import tomllib
from urllib.parse import urlsplit

import pytest
import yaml

from pyspider_like.cli import root
from pyspider_like.cli.commands import loaded
from pyspider_like.cli.settings import check_listeners, get_settings
from pyspider_like.queues.protocol import Role
from pyspider_like.storage.tables import Part
from pyspider_like.storage.urls import parse_url
from tests.rigs.support import ROOT

DOCKERFILE = (ROOT / "Dockerfile").read_text()
COMPOSE = (ROOT / "compose.yaml").read_text()
VARIABLE = r"\$\{(\w+):\?[^}]+\}"  # the form that has no default, and refuses an empty value
SERVICES = yaml.safe_load(re.sub(VARIABLE, r"value-of-\1", COMPOSE))["services"]
OURS = [name for name, service in SERVICES.items() if "build" in service]


@pytest.fixture
def parse(monkeypatch):
    """Takes a service through the real command line, and stops before it connects or listens."""
    monkeypatch.setattr("pyspider_like.cli.settings.configure_logging", lambda _: None)

    def parse(name):
        service = SERVICES[name]
        mounts = {volume.split(":")[1]: ROOT / volume.split(":")[0] for volume in service["volumes"]}
        command = loaded(root.commands[service["command"][0]])
        with monkeypatch.context() as patch:
            patch.setattr(
                "os.environ",
                {key: str(mounts.get(text, text)) for key, text in service["environment"].items()},
            )
            patch.setattr(command, "callback", lambda **options: (get_settings(command.name), options))
            return root.main(service["command"], auto_envvar_prefix="PYSPIDER_LIKE", standalone_mode=False)

    return parse


def test_the_example_config_loads_without_a_warning(cli):
    assert cli.run("-c", ROOT / "config.example.json", "all", "--help").stderr == ""


def test_the_example_config_has_a_section_for_each_component():
    assert json.loads((ROOT / "config.example.json").read_text()).keys() >= {*OURS, "renderer"}


@pytest.mark.parametrize("name", OURS)
def test_a_service_has_what_it_needs(parse, name):
    service, (settings, options) = SERVICES[name], parse(name)
    check_listeners(settings)
    queues = urlsplit(settings.message_queue)
    assert queues.password in SERVICES[queues.hostname]["command"]
    for part in Part:
        url = parse_url(part, getattr(settings, part))
        server = SERVICES[url.host]["environment"]
        assert (url.username, url.database) == (server["POSTGRES_USER"], server["POSTGRES_DB"])
        password = None if name == "fetcher" else server["POSTGRES_PASSWORD"]
        assert service["environment"].get("PGPASSWORD") == password
    probe = f"{settings.webui.port}/login" if name == "webui" else f"{options['metrics_port']}/health"
    assert f"http://127.0.0.1:{probe}" in service["healthcheck"]["test"][-1]


def test_the_debugger_can_reach_the_fetcher(parse):
    webui, _ = parse("webui")
    address = urlsplit(webui.webui.fetcher_rpc)
    fetcher, _ = parse(address.hostname)
    listener = fetcher.listeners[Role.FETCHER]
    assert (listener.host, listener.port) == ("0.0.0.0", address.port)
    assert webui.xmlrpc_secret == fetcher.xmlrpc_secret


def test_only_the_web_ui_is_published_and_only_on_loopback(parse):
    web = parse("webui")[0].webui
    published = {name: service["ports"] for name, service in SERVICES.items() if "ports" in service}
    assert published == {"webui": [f"127.0.0.1:5000:{web.port}"]}
    assert (web.host, web.password) == ("0.0.0.0", "value-of-WEBUI_PASSWORD")


def test_no_secret_has_a_default():
    assert "$" not in re.sub(VARIABLE, "", COMPOSE)
    for service in SERVICES.values():
        for key, value in service["environment"].items():
            assert value.startswith("value-of-") or not re.search("PASSWORD|SECRET|AUTH", key)


def test_what_the_dockerfile_copies_exists_and_is_not_ignored():
    admitted = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    sources = " ".join(re.findall(r"^COPY (?!--from)(.+) \S+$", DOCKERFILE, re.MULTILINE)).split()
    assert {source.split("/")[0] for source in sources} == set(admitted)
    assert [source for source in sources if not (ROOT / source).exists()] == []
    build = json.loads((ROOT / "webui" / "package.json").read_text())["scripts"]["build"]
    assert f"--from=editor /source/webui/{build.partition('--outfile=')[2]} " in DOCKERFILE


def test_the_image_runs_our_program_and_not_as_root():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    last = dict(re.findall(r"^([A-Z]+) (.+)", DOCKERFILE.rpartition("\nFROM ")[2], re.MULTILINE))
    assert json.loads(last["ENTRYPOINT"]) == list(project["scripts"])
    assert json.loads(last["CMD"])[0] in root.commands
    assert int(last["USER"]) > 0
    assert (
        set(re.search(r"'\.\[(.+)\]'", DOCKERFILE)[1].split(",")) <= project["optional-dependencies"].keys()
    )
