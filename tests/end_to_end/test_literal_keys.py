"""Passwords and API keys that a script holds itself, without having made secrets of them."""

import json

from tests.rigs.pipeline import moved

KEY, OTHER_KEY, RECORD = "AIzaSyB4x9Qm2Lw7Rt5Zk", "letmein-please", "9f8c1e2a7b3d4c5e6f70"


def test_a_password_field_is_not_shown_whatever_its_name(cli, site):
    site.pages["/"] = "<form method=post action=/go><input name=a><input type=PASSWORD name=b></form>"
    site.default = lambda _: "ok"
    script = cli.script(f"""
        class Handler(BaseHandler):
            def on_start(self):
                self.crawl("{site.url}/", callback=self.form)
            def form(self, response):
                self.submit("form", {{"a": "me", "b": "hunter2"}}, callback=self.page)
                self.submit("form", {{"a": "tea"}}, callback=self.page)
            def page(self, response):
                pass
    """)
    cli.run("--data-path", "data", "one", script)
    assert sorted(hit.body for hit in site.hits("/go")) == [b"a=me&b=hunter2", b"a=tea&b="]
    listed = cli.run("--data-path", "data", "project", "tasks", "spider", "--json").stdout
    assert "hunter2" not in listed
    assert "a=tea&b=" in listed


def test_an_export_lacks_the_scripts_keys_and_keeps_other_parameters(cli, site):
    signed = f"/image?access_token={RECORD}"
    site.default = lambda _: f'<a href="{signed}">x</a>'
    script = cli.script(f"""
        class Handler(BaseHandler):
            crawl_config = {{"params": {{"key": "{KEY}", "sort_key": "created_at_descending"}}}}
            def on_start(self):
                self.crawl("{site.url}/config", callback=self.page)
                self.crawl("{site.url}/call", params={{"key": "blue", "api_key": "{OTHER_KEY}"}}, callback=self.page)
                self.crawl("{site.url}/record?token={RECORD[::-1]}", callback=self.page)
            def page(self, response):
                self.follow(callback=self.page)
                return {{"url": response.url}}
    """)
    cli.run("--data-path", "data", "one", script)
    rows = list(map(json.loads, cli.run("--data-path", "data", "export", "spider").stdout.splitlines()))
    added = "key=***&sort_key=created_at_descending"
    assert all(row["url"] == row["result"]["url"] for row in rows)
    assert sorted(row["url"].removeprefix(site.url) for row in rows) == [
        "/call?key=blue&sort_key=created_at_descending&api_key=***",
        f"/config?{added}",
        f"{signed}&{added}",
        f"/record?token={RECORD[::-1]}&{added}",
    ]
    assert sum(KEY in request.path for request in site.requests) == 3


def test_ids_and_words_that_only_look_like_keys_are_kept(cli, site):
    site.default = lambda _: '<a href="/help?forgot_password=follow">x</a>'
    script = cli.script(f"""
        TOKENS = ["{RECORD}"]
        MAPS_KEY: str = "{KEY}"
        class Handler(BaseHandler):
            def on_start(self):
                for token in (*TOKENS, self.args["token"]):
                    params = {{"token": token, "key": MAPS_KEY}}
                    self.crawl("{site.url}/", params=params, callback=self.page, save=token)
            def page(self, response):
                self.follow(callback=self.page)
                return {{"id": response.save}}
    """)
    cli.run("--data-path", "data", "one", script, "-a", f"token={RECORD[::-1]}")
    rows = map(json.loads, cli.run("--data-path", "data", "export", "spider").stdout.splitlines())
    assert {row["url"].removeprefix(site.url): row["result"]["id"] for row in rows} == {
        f"/?token={RECORD}&key=***": RECORD,
        "/?token=***&key=***": RECORD[::-1],
        "/help?forgot_password=follow": None,
    }


def test_a_redirected_page_with_a_key_is_replayed(cli, site):
    site.pages[f"/old?key={KEY}"] = moved("/new")
    site.pages["/new"] = "here"
    script = cli.script(f"""
        class Handler(BaseHandler):
            crawl_config = {{"archive": True, "params": {{"key": "{KEY}"}}}}
            def on_start(self):
                self.crawl("{site.url}/old", callback=self.page)
            def page(self, response):
                return response.text
    """)
    cli.run("--data-path", "data", "one", script)
    cli.run("--data-path", "data", "export", "spider", "-o", "pages.warc")
    assert cli.results("one", script, "--replay", "pages.warc") == ["here"]
