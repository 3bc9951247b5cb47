"""Both measurements, on private servers."""

import tempfile
from pathlib import Path

from benchmarks.bridge.client import pages_of
from benchmarks.bridge.round_trips import time_round_trips
from benchmarks.bridge.throughput import time_throughput
from benchmarks.servers import nginx
from benchmarks.sites import SITES

_SITE_SCALE = 0.05  # requests are never dropped as repeats, so a few pages are enough
_ENDLESS = """location /endless/ {
    default_type text/html;
    return 200 '<title>$uri</title><a href="${uri}0">0</a><a href="${uri}1">1</a>';
}"""


def time_bridge(work: Path, scale: float, seed: int, repeat: int, timeout: float) -> str:
    tiny, shop = (SITES[name].build(work / "sites", _SITE_SCALE, seed) for name in ("tiny", "shop"))
    with (
        tempfile.TemporaryDirectory(dir=work) as name,
        nginx(Path(name, "tiny"), tiny) as tiny_server,
        nginx(Path(name, "shop"), shop, extra=[_ENDLESS]) as shop_server,
    ):
        sites = {"tiny": pages_of(tiny, tiny_server.url), "shop": pages_of(shop, shop_server.url)}
        throughput = time_throughput(Path(name), sites, scale, repeat, timeout)
        trips = time_round_trips(Path(name), sites["shop"], f"{shop_server.url}/endless/0", scale, timeout)
    return f"### Redis API bridge\n\n{throughput}\n\n{trips}\n"
