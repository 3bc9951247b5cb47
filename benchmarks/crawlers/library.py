"""Ours, from a program. It takes a script, a URL, a field, the number of connections and an output file."""

import json
import math
import sys

import pyspider_like

script, url, field, connections, output = sys.argv[1:]
crawl = pyspider_like.run(
    script,
    args={"url": url, "field": field},
    rate=math.inf,
    records=True,
    data_path="data",
    poolsize=int(connections),
)
with open(output, "w", encoding="utf-8") as file:
    file.writelines(json.dumps(record) + "\n" for record in crawl)
