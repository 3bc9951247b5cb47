"""`crawl()` in the console of `one -i`."""


def test_credentials_go_to_a_typed_url_but_not_where_it_redirects(cli, site, other_site):
    elsewhere = other_site.url.replace("127.0.0.1", "localhost")
    site.pages = {"/": "start", "/away": (302, {"Location": f"{elsewhere}/led"}, "")}
    other_site.default = "there"
    script = cli.script(f"""
        class Handler(BaseHandler):
            crawl_config = {{"headers": {{"X-Key": "secret"}}}}

            def on_start(self):
                self.crawl("{site.url}/", callback=self.page)

            def page(self, response):
                pass
    """)
    done = cli.run(
        "one", script, "-i", input=f"crawl('/away')\ncrawl('{elsewhere}/typed')\nquit_interactive()\n"
    )
    hits = site.hits("/away") + other_site.hits("/led") + other_site.hits("/typed")
    assert [hit.headers["X-Key"] for hit in hits] == ["secret", None, "secret"]
    assert "X-Key withheld" in done.stderr
