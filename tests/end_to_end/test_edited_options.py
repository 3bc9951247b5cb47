"""A stored task whose call has been edited."""

SCRIPT = """
    # rate: 100
    class Handler(BaseHandler):
        def on_start(self):
            self.crawl(self.args["url"] + "/list", callback=self.listing)
            self.crawl(self.args["url"] + "/a", callback=self.item, headers={"X-Key": "wrong"})

        def listing(self, response):
            self.follow("a", callback=self.item, headers={"X-Key": "wrong"})

        def item(self, response):
            self.follow("a", callback=self.listing)  # not the call that made that task
            return response.url[-1]
"""


def test_a_rerun_gives_failed_tasks_the_options_of_their_edited_calls(cli, site):
    site.pages["/list"] = '<a href="/b">b</a>'
    site.default = lambda request: (
        '<a href="/b">b</a>' if request.headers["X-Key"] == "right" else (400, {}, "")
    )
    one = "--data-path", "data", "one", cli.script(SCRIPT), "-a", f"url={site.url}"
    cli.run(*one, status=1)
    cli.script(SCRIPT.replace("wrong", "right"))
    assert sorted(cli.results(*one, "--rerun")) == ["a", "b"]
    assert len(site.hits("/list")) == 2


def test_options_that_are_new_each_time_cost_a_rerun_at_most_one_more_fetch(cli, site):
    script = """
        # rate: 100
        import time
        class Handler(BaseHandler):
            def on_start(self):
                self.crawl(self.args["url"] + "/0", callback=self.page, save=time.time())
                self.crawl(self.args["url"] + "/0", callback=self.page, save=time.time(), data="a=1")

            def page(self, response):
                self.follow("a", callback=self.page, save=time.time())
                return response.url
    """
    site.tree(4, fanout=1)
    one = "--data-path", "data", "one", cli.script(script), "-a", f"url={site.url}"
    cli.run(*one)
    site.requests.clear()
    cli.run(*one, "--rerun")
    sent = [(request.method, request.path) for request in site.requests]
    assert len(set(sent)) == 5 and max(map(sent.count, sent)) <= 2 and sent.count(("POST", "/0")) == 1
