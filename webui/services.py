"""The objects that the views share: the control layer, the debugger and a fetcher."""

from collections.abc import Callable
from dataclasses import dataclass, field

from flask import current_app

from pyspider_like.control.pipeline import PipelineStatus
from pyspider_like.control.projects import Control
from pyspider_like.debugger.debugger import Debugger
from pyspider_like.launch.settings import Settings
from pyspider_like.model.page import Page
from pyspider_like.model.task import Task

from .passwords import Passwords


@dataclass(frozen=True)
class Services:
    settings: Settings
    control: Control
    debugger: Debugger
    pipeline: Callable[[], PipelineStatus]
    fetch: Callable[[Task], Page]
    passwords: Passwords = field(default_factory=Passwords)


def services() -> Services:
    found: Services = current_app.extensions["services"]
    return found


def control() -> Control:
    return services().control
