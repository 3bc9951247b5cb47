"""`self.download`: a crawl task whose body goes to a file."""

import posixpath
from os import fspath
from typing import Any

from msgspec import structs

from pyspider_like.http.forms import add_query
from pyspider_like.model.errors import ScriptError
from pyspider_like.model.identity import request_id
from pyspider_like.model.paths import confined, derived, names_folder
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import DOWNLOADED, WantedFile
from pyspider_like.model.urls import WEB_SCHEMES, md5string
from pyspider_like.script.options import check_keys
from pyspider_like.script.running.effects import Effects

_OWN_KEYS = ("overwrite_exist", "convert_to_utf8", "use_server_name")


def request_download(effects: Effects, url: Any, local_path: Any, keywords: dict[str, Any]) -> str | None:
    is_final = keywords.get("overwrite_exist") is False
    overwrite, to_utf8, uses_server_name = (bool(keywords.pop(key, False)) for key in _OWN_KEYS)
    check_keys(keywords, "self.download")
    if url is None or url == "":
        return None
    if not isinstance(url, str):
        raise ScriptError(f"self.download takes one URL, as text, not {url!r:.60}.")
    compiled = effects.compiler.get({"callback": DOWNLOADED, "timeout": 0, "fetch_type": "", **keywords})
    for address in effects.crawlable(
        compiled.options, [add_query(url, compiled.query) if compiled.query else url]
    ):
        if not address.startswith(WEB_SCHEMES):
            effects.drop([address], Reason.UNSUPPORTED_SCHEME)
            break
        secrets = effects.compiler.secrets
        fetch = secrets.lasting_options(compiled.options).fetch
        path = confined(given := "" if local_path is None else fspath(local_path))
        named_in = path if uses_server_name and names_folder(given) else None
        if names_folder(given):
            lasting = secrets.lasting_url(address)
            path = posixpath.join(path, derived(lasting, request_id(lasting, fetch.method, fetch.data)))
        options = structs.replace(
            compiled.options, file=WantedFile(path, overwrite, to_utf8, named_in, is_final)
        )
        effects.add_download(md5string(f"file {path}"), options, address)
        return path
    return None
