"""The JSON config file: global options at the top, and a section for each command."""

import json
from typing import Any

import click

from pyspider_like.cli.commands import loaded
from pyspider_like.model.errors import ConfigError

# Keys of pyspider's config files that are accepted with a warning and ignored, by section.
_ACCEPTED = {
    "": {
        "phantomjs_proxy",
        "puppeteer_proxy",
        "phantomjs",
        "puppeteer",
        "add_sys_path",
        "amqp_url",
        "beanstalk",
    },
    "scheduler": {"inqueue_limit", "delete_time", "active_tasks", "loop_limit", "fail_pause_num", "threads"},
    "fetcher": {"phantomjs_endpoint", "puppeteer_endpoint", "splash_endpoint"},
    "webui": {"process_time_limit", "webui_instance"},
    "one": {"enable_phantomjs", "enable_puppeteer"},
    "send_message": {"scheduler_rpc"},
}
_ACCEPTED_ANYWHERE = {"cdn"}.union(*_ACCEPTED.values()) - {"threads", "process_time_limit"}


def read_config(ctx: click.Context, _parameter: click.Parameter, path: str | None) -> None:
    if path is None:
        return
    try:
        with open(path, "rb") as file:
            config = json.load(file)
    except OSError as error:
        raise ConfigError(f"Cannot read the config file {path}: {error.strerror}.") from None
    except json.JSONDecodeError as error:
        raise ConfigError(
            f"The config file {path} is not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}. "
            "JSON has double quotes, no comments, and no comma after a last item."
        ) from None
    except UnicodeDecodeError:
        raise ConfigError(f"The config file {path} is not in UTF-8. Save it again as UTF-8.") from None
    if isinstance(config, dict) and (secrets := config.pop("secrets", None)) is not None:
        from pyspider_like.model.secrets import checked_secrets  # `--help` must stay quick

        ctx.meta["secrets"] = checked_secrets(secrets, f"'secrets' in {path}")
    ctx.meta["config_path"] = path
    ignored: list[str] = []
    ctx.default_map = _section(ctx, ctx.command, config, path, [], ignored)
    if ignored:
        click.echo(f"Warning: these settings in {path} have no effect here: {', '.join(ignored)}.", err=True)


def _normalized(name: str) -> str:
    return name.lstrip("-").replace("-", "_")


def _section(
    ctx: click.Context, command: click.Command, config: Any, path: str, keys: list[str], ignored: list[str]
) -> dict[str, Any]:
    """Click's defaults for one command, with every key and value checked."""
    place = f"The section {'.'.join(keys)!r} of {path}" if keys else f"The config file {path}"
    if not isinstance(config, dict):
        raise ConfigError(f'{place} must be a JSON object, as in {{"option": "value"}}.')
    options = {
        _normalized(spelling): option
        for option in command.params
        if isinstance(option, click.Option) and option.expose_value
        for spelling in option.opts
    }
    sections = {_normalized(name): each for name, each in getattr(command, "commands", {}).items()}
    defaults: dict[str, Any] = {}
    for key, value in config.items():
        name = _normalized(key)
        if value is None:
            continue
        if name in options:
            option = options[name]
            defaults[str(option.name)] = _checked(ctx, option, value, f"{place} has a wrong {key!r}")
        elif name in sections:
            inner = loaded(sections[name])
            defaults[str(inner.name)] = _section(ctx, inner, value, path, [*keys, name], ignored)
        elif name in _ACCEPTED.get(".".join(keys), ()) or name in _ACCEPTED_ANYWHERE:
            ignored.append(".".join([*keys, key]))
        else:
            raise ConfigError(f"{place} has an unknown key {key!r}. {_advice(name, options, sections)}")
    return defaults


def _checked(ctx: click.Context, option: click.Option, value: Any, complaint: str) -> Any:
    if option.multiple:
        pairs = [f"{key}={text}" for key, text in value.items()] if isinstance(value, dict) else value
        value = [str(each) for each in (pairs if isinstance(pairs, list) else [pairs])]
    elif isinstance(value, dict | list) and option.type.name == "json":
        value = json.dumps(value)
    elif isinstance(value, dict | list):
        raise ConfigError(f"{complaint}: it takes a single value.")
    else:
        value = str(value)  # as if typed, so that 2.5 is not cut to a whole number
    try:
        option.type_cast_value(ctx, value)
    except click.BadParameter as error:
        raise ConfigError(f"{complaint}: {error.message}") from None
    return value


def _advice(name: str, options: dict[str, click.Option], sections: dict[str, click.Command]) -> str:
    from difflib import get_close_matches

    if name == "secrets":
        return "It belongs at the top, outside every section."
    homes = [
        title
        for title, each in sections.items()
        if any(p.name == name and p.expose_value for p in loaded(each).params)
    ]
    if homes:
        return f"It belongs in the section {' or '.join(map(repr, homes))}."
    known = [key for key in (*options, *sections) if len(key) > 1]
    close = get_close_matches(name, known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"It takes: {', '.join(known) or 'nothing'}."
