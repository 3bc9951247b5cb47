"""The API keys that a script has put in a URL itself. One that a page supplied is data, and is left whole."""

import os
import re
from collections.abc import Mapping
from functools import cached_property
from urllib.parse import unquote_plus

from pyspider_like.model.credentials import param_name
from pyspider_like.model.project import Script
from pyspider_like.model.query_keys import KEY_NAME_ENDINGS, QueryKey, key_masks, possible_keys
from pyspider_like.model.task import Pairs, Task
from pyspider_like.script.secret_values import Secrets

# As in `MAPS_KEY = "…"`, `"token": "…"` or `getenv("KEY", "…")`, but not in a list of ids.
_NAMED_AS_KEY = re.compile(
    rf"""(?:{KEY_NAME_ENDINGS})(?:["']\]?|: *str)?\s*[=:,]\s*["'](?=([^"'\s]+)["'])""",
    re.IGNORECASE,
)


class OwnKeys:
    def __init__(self, script: Script, args: Mapping[str, str]) -> None:
        settings = (f'{name}="{value}"' for name, value in (*args.items(), *os.environ.items()))
        self._written = "\n".join([script.source, *script.modules.values(), *settings])

    def masks(self, task: Task, secrets: Secrets) -> Pairs:
        """A key that is a secret is left out, since it is shown by its name."""
        if "?" not in task.url:
            return ()
        keys = []
        for key in possible_keys(task.url):
            is_configured = param_name(key.name) in task.options.private_params
            if (is_configured or self._is_written(key)) and not secrets.masker.finds(key.value):
                keys.append(key._replace(may_be_data=not (is_configured or key.has_clear_name)))
        return key_masks(tuple(keys)) if keys else ()

    def _is_written(self, key: QueryKey) -> bool:
        values = {key.value, unquote_plus(key.value)}
        if not key.has_clear_name:  # a `key` or a `token` may well be the id of a record
            return not values.isdisjoint(self._named_as_keys)
        # A mere word may be anywhere in the code by chance.
        forms = ('"{}"', "'{}'", f"{key.name}={{}}") if key.value.isalpha() else ("{}",)
        return any(form.replace("{}", value) in self._written for form in forms for value in values)

    @cached_property
    def _named_as_keys(self) -> set[str]:
        return set(_NAMED_AS_KEY.findall(self._written))
