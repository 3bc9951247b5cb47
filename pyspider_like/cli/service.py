"""`all` and `status`."""

import click

from pyspider_like.cli.bridge import check_bridge
from pyspider_like.cli.listening import PORT, metrics_options
from pyspider_like.cli.options import COMPONENTS, get_settings, json_option, print_json

_COUNT = click.IntRange(0, 256)


@click.command("all")
@click.option("--fetcher-num", type=_COUNT, metavar="N", default=1, show_default=True, help="Fetchers.")
@click.option("--renderer-num", type=_COUNT, metavar="N", default=1, show_default=True, help="Renderers.")
@click.option("--processor-num", type=_COUNT, metavar="N", default=1, show_default=True, help="Processors.")
@click.option(
    "--result-worker-num", type=_COUNT, metavar="N", default=1, show_default=True, help="Result workers."
)
@click.option(
    "--run-in",
    type=click.Choice(["subprocess", "thread"]),
    default="subprocess",
    show_default=True,
    help="Where each runs.",
)
@click.option("--webui/--no-webui", default=True, show_default=True, help="Run the web UI too.")
@click.option(
    "--bridge/--no-bridge",
    default=None,
    help="Run the Redis API bridge too.  [default: if the queues are in Redis, or the config has its section]",
)
@click.option(
    "--demo", is_flag=True, help="Serve a small site on loopback, and crawl it as the project `demo`."
)
@click.option("--demo-port", type=PORT, metavar="N", default=5050, show_default=True, help="Its port.")
@metrics_options
def all_components(
    fetcher_num: int,
    renderer_num: int,
    processor_num: int,
    result_worker_num: int,
    run_in: str,
    webui: bool,
    bridge: bool | None,
    demo: bool,
    demo_port: int,
    **_metrics: object,
) -> None:
    """Run every component on this host, until Ctrl-C."""
    from pyspider_like.cli.serving import serve_all
    from pyspider_like.queues.protocol import Role

    settings = get_settings(*COMPONENTS, "webui", "bridge")
    if bridge is None:
        has_section = "bridge" in (click.get_current_context().find_root().default_map or {})
        bridge = has_section or settings.bridge_redis is not None
    if bridge:
        check_bridge(settings)
    workers = {
        Role.FETCHER: fetcher_num,
        Role.RENDERER: renderer_num,
        Role.PROCESSOR: processor_num,
        Role.RESULT_WORKER: result_worker_num,
        Role.WEBUI: int(webui),
        Role.BRIDGE: int(bridge),
    }
    serve_all(settings, workers, run_in == "thread", demo_port if demo else None)


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Show the components, the queues, and which stage holds the rest back."""
    from pyspider_like.cli.formatting import table
    from pyspider_like.control.pipeline import pipeline_status
    from pyspider_like.launch.folder import queue_url
    from pyspider_like.launch.logs import harmless
    from pyspider_like.runtime import loop

    pipeline = loop.run(pipeline_status(queue_url(get_settings())))
    if as_json:
        print_json(pipeline)
        return
    components = [
        (role.value, str(len(names)), " ".join(names)) for role, names in pipeline.components.items()
    ]
    queues = [
        (queue.value, f"{depth.items:,}", f"{depth.size:,}") for queue, depth in pipeline.queues.items()
    ]
    click.echo(table([("COMPONENT", "ALIVE", ""), *components], range(1, 2)) + "\n")
    click.echo(table([("QUEUE", "ITEMS", "BYTES"), *queues], range(1, 3)) + "\n")
    for name in pipeline.standing_by:
        click.echo(f"The scheduler {name} stands by.")
    for role, names in pipeline.components.items():
        for name in pipeline.troubles.keys() & names:
            click.echo(f"The {role} {name} is waiting. {harmless(pipeline.troubles[name])}")
    if pipeline.set_aside:
        click.echo(f"Unreadable messages set aside: {pipeline.set_aside:,}.")
    if pipeline.bottleneck is None:
        click.echo("No work is piling up: no stage holds the rest back.")
    elif pipeline.components[pipeline.bottleneck]:
        click.echo(f"Most work waits on the {pipeline.bottleneck}.")
    else:
        click.echo(f"No {pipeline.bottleneck} is alive, which holds the rest back.")


COMMANDS = (all_components, status)
