"""The API keys that a script has put in a URL itself. One that a page supplied is data, and is left whole."""

import os
from collections.abc import Iterable
from urllib.parse import unquote_plus

from pyspider_like.model.credentials import param_name
from pyspider_like.model.project import Script
from pyspider_like.model.query_keys import QueryKey, key_masks, possible_keys
from pyspider_like.model.task import Pairs, Task
from pyspider_like.script.secret_values import Secrets


class OwnKeys:
    def __init__(self, script: Script, args: Iterable[str]) -> None:
        values = (f'"{value}"' for value in (*args, *os.environ.values()))
        self._written = "\n".join([script.source, *script.modules.values(), *values])

    def masks(self, task: Task, secrets: Secrets) -> Pairs:
        """A key that is a secret is left out, since it is shown by its name."""
        if "?" not in task.url:
            return ()
        keys = tuple(
            key
            for key in possible_keys(task.url)
            if self._is_own(key, task) and not secrets.masker.finds(key.value)
        )
        return key_masks(keys) if keys else ()

    def _is_own(self, key: QueryKey, task: Task) -> bool:
        if param_name(key.name) in task.options.private_params:
            return True
        # Within a whole URL, a `key` or a `token` may well be the id of a record.
        quotes = ("",) if key.has_clear_name else ("'", '"')
        values = {key.value, unquote_plus(key.value)}
        return any(f"{quote}{value}{quote}" in self._written for quote in quotes for value in values)
