"""`send_message`: call a project's on_message."""

import click

from pyspider_like.cli.settings import get_settings
from pyspider_like.launch.operating import open_control


@click.command("send_message")
@click.argument("project")
@click.argument("message")
def send_message(project: str, message: str) -> None:
    """Call a project's on_message with this text."""
    with open_control(get_settings()) as control:
        control.send_message(project, message)
    click.echo(f"Sent to {project}.")
