"""Serves the demo site from a process of its own: `python -m pyspider_like.demo.serve TOTAL LINKS`.

It prints its URL, and ends when its standard input closes.
"""

import asyncio
import sys

from pyspider_like.demo.site import serving
from pyspider_like.runtime import loop


async def main(total: int, links: int) -> None:
    async with serving(0, total, links) as url:
        print(url, flush=True)
        await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    loop.run(main(*map(int, sys.argv[1:])))
