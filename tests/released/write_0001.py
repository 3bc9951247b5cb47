"""Writes 0001.json: the tables of a crawl that the first release left unfinished.

Run it with that release (commit 57a54e0) on the path: `PYTHONPATH=CHECKOUT python write_0001.py`.
"""

import base64
import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

PORT = 18231
SCRIPT = """
    class Handler(BaseHandler):
        crawl_config = {"headers": {"X-Api-Key": "secret"}, "age": 3600}
        retry_delay = {"": 0.2}

        def on_start(self):
            self.crawl(self.args["url"], callback=self.page, session="me")

        def page(self, response):
            self.follow(callback=self.page, session="me", same_host=False, retries=-1)
            return response.doc("h1").text()
"""

if __name__ == "__main__":
    from tests.support import Cli, Site, until  # that release's own

    with (
        tempfile.TemporaryDirectory() as name,
        closing(Site(port=PORT)) as site,
        closing(Cli(Path(name))) as cli,
    ):
        links = ["/a", "/b", "/later", f"http://localhost:{PORT}/elsewhere"]
        site.default = lambda request: (200, {"ETag": '"1"'}, f"<h1>old {request.path}</h1>")
        site.pages["/"] = (
            200,
            {"ETag": '"1"'},
            "<h1>old /</h1>" + "".join(f'<a href="{x}">x</a>' for x in links),
        )
        site.pages["/later"] = 500, {}, ""
        cli.run("project", "add", cli.script(SCRIPT), "-a", f"url={site.url}", "--start")
        service = cli.start_all()
        until(lambda: cli.status()["succeeded"] == 4)
        service.kill_tree()
        tables = {}
        for part in ("taskdb", "projectdb", "resultdb"):
            with closing(sqlite3.connect(f"{name}/data/{part}.sqlite")) as database:
                database.row_factory = sqlite3.Row
                names = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
                tables[part] = {
                    table: [dict(row) for row in database.execute(f"SELECT * FROM {table}")]
                    for (table,) in names
                    if not table.startswith("sqlite_") and not table.endswith("_version")
                }
        text = json.dumps(tables, indent=1, default=lambda blob: {"base64": base64.b64encode(blob).decode()})
        Path(__file__).with_name("0001.json").write_text(text.replace(name, "") + "\n")
