"""`crawl`: a site as Markdown. It is `one`, on a script that comes with the package."""

import json
import os
import re
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from pyspider_like import script
from pyspider_like.cli.one import crawl_scripts, prepare_crawl
from pyspider_like.cli.options import Decorator, impersonate_option, one_crawl_options
from pyspider_like.model.paths import is_s3
from pyspider_like.model.reasons import Reason
from pyspider_like.model.resolving import resolve
from pyspider_like.model.urls import WEB_SCHEMES, host_of, mask_password, md5string

_SCRIPT = Path(script.__file__).with_name("whole_site.py")


def _start_url(_ctx: click.Context, _parameter: click.Parameter, typed: str) -> str:
    if typed.endswith(".py") and "://" not in typed and os.path.isfile(typed):
        raise click.BadParameter(f"{typed} is a script. Run it with `one {typed}`.")
    url = resolve(typed.strip(), None)
    if isinstance(url, Reason) or not url.startswith(WEB_SCHEMES):
        raise click.BadParameter(
            f"{mask_password(typed)!r:.80} is not the address of a web page, such as https://example.org/docs/."
        )
    return url


def _patterns(_ctx: click.Context, _parameter: click.Parameter, patterns: tuple[str, ...]) -> tuple[str, ...]:
    for pattern in patterns:
        try:
            re.compile(pattern)
        except re.error as error:
            raise click.BadParameter(f"{pattern!r} is not a regular expression: {error}.") from None
    return patterns


def _pattern_option(name: str, meaning: str) -> Decorator:
    return click.option(name, metavar="REGEX", multiple=True, callback=_patterns, help=meaning)


@click.command()
@click.argument("url", callback=_start_url)
@click.option("-o", "--output", metavar="FILE|DIR/", help="A file of results, or a folder of Markdown files.")
@_pattern_option("--allow", "Follow only links that match; repeatable.")
@_pattern_option("--deny", "Follow no link that matches; repeatable.")
@click.option("--js", is_flag=True, help="Load each page in a browser.")
@impersonate_option
@one_crawl_options
def crawl(
    url: str,
    output: str | None,
    allow: tuple[str, ...],
    deny: tuple[str, ...],
    js: bool,
    impersonate: str | None,
    processor_num: int | None,
    **options: Any,
) -> None:
    """Crawl a site to Markdown, with no script.

    It stays under URL's folder, and gives each page's title and markdown. With --data-path the state is kept:
    the same command resumes the crawl, --rerun repeats it, and `search` finds its pages.
    """
    path = Path(output) if output else None
    is_folder = (
        output is not None and output != "-" and (output.endswith(("/", os.sep)) or os.path.isdir(output))
    )
    if is_folder and is_s3(output):
        raise click.UsageError(
            "A folder of Markdown files must be on a disk. For S3, name a file such as pages.jsonl."
        )
    if is_folder and options["format_name"]:
        raise click.UsageError("A folder gets Markdown files. Leave --format out, or give -o a file.")
    if (
        path
        and not (is_folder or options["format_name"])
        and path.suffix.lower() in ("", ".md")
        and output != "-"
        and not is_s3(output)
        and not path.exists()
    ):
        raise click.UsageError(
            f"For a folder of Markdown files, write -o {path.with_suffix('')}/. For one file, give it an ending "
            "such as .jsonl or .csv, or add --format."
        )
    url = url if js else url.partition("#")[0]
    name = project_name(url)
    # Every argument is set each time, since a kept project would remember one that is left out.
    options["args"] |= {
        "url": url,
        "allow": json.dumps(allow),
        "deny": json.dumps(deny),
        "fetch_type": "js" if js else "",
        "impersonate": impersonate or "",
        "pdf": "yes" if find_spec("pypdfium2") else "",
    }
    with prepare_crawl(processor_num, options["interactive"], options["rerun"]) as running:
        if is_folder and path:
            from pyspider_like.export.folder import MarkdownFolder

            options["folder"], path = MarkdownFolder(path, name), None
        if running.keep_state:
            from pyspider_like.control.overruling import Overruling

            options["on_fault"] = Overruling(running.control.tasks, running.control.results, name).call_broken
        status = crawl_scripts(running, [_SCRIPT], path and output, name=name, is_site=True, **options)
    sys.exit(status)


def project_name(url: str) -> str:
    """The project is named after its start URL, so that several sites can share a data folder."""
    place = f"{host_of(url)}/{url.split('/', 3)[3]}"
    name = re.sub(r"[^\w.-]+", "_", place).strip("_.-")
    is_plain = re.fullmatch(r"[a-zA-Z0-9.:/-]{1,64}", place)
    return name if is_plain else f"{name[:55]}-{md5string(place)[:8]}"
