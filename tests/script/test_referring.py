"""Which tasks have a referrer, what is kept out of it, and that it lasts."""

from tests.document.test_response import anchors


def referers(site):
    return {request.path: request.headers["Referer"] for request in site.requests}


def script(start, body="self.follow(callback=self.page)", **config):
    return f"""
        crawl_config = {config}

        def on_start(self):
            self.crawl("{start}", callback=self.page)

        def page(self, response):
            {body}
    """


def test_it_is_the_pages_final_url_on_retries_and_later_runs(pipeline, site):
    answers = iter([(503, {}, "")])
    site.pages = {
        "/": (302, {"Location": "/home#top"}, ""),
        "/home": anchors("/a"),
        "/a": lambda _: next(answers, anchors("/b")),
        "/b": "",
    }
    pipeline.crawl(script(f"{site.url}/"))
    pipeline.again("rerun")
    seen = {(request.path, request.headers["Referer"]) for request in site.requests}
    assert seen == {("/", None), ("/home", None), ("/a", f"{site.url}/home"), ("/b", f"{site.url}/a")}
    assert len(site.hits("/a")) == 3


def test_it_outlasts_the_process(cli, site):
    site.pages = {"/": anchors("/a"), "/a": anchors("/")}
    path = cli.script("\n    class Handler(BaseHandler):" + script(f"{site.url}/", max_pages=1))
    cli.run("--data-path", "kept", "one", path)
    assert referers(site) == {"/": None}
    path.write_text(path.read_text().replace("'max_pages': 1", "'max_pages': 2"))
    cli.run("--data-path", "kept", "one", path)
    assert referers(site)["/a"] == f"{site.url}/"


def test_it_holds_no_password_and_none_of_the_projects_params(pipeline, site, other_site):
    site.default, other_site.default = "", ""
    site.pages["/?page=1&key=secret"] = (302, {"Location": "/home?key=secret&page=1"}, "")
    site.pages["/home?key=secret&page=1"] = anchors("/a", f"{other_site.url}/b")
    start = site.url.replace("//", "//me:word@") + "/?page=1"
    body = "self.follow(same_host=False, callback=self.page, params={'key': 'other'})"
    pipeline.crawl(script(start, body, params={"key": "secret"}))
    assert referers(site)["/a?key=other"] == f"{site.url}/home?page=1"
    assert referers(other_site) == {"/b?key=other": f"{site.url}/"}


def test_what_comes_from_no_web_page_has_none(pipeline, site):
    site.default = ""
    site.pages = {"/map": f"{site.url}/listed", "/hang-up": lambda _: None}
    pipeline.crawl(f"""
        def on_start(self):
            self.crawl("data:text/html,<a href={site.url}/from-data>", callback=self.page)
            self.crawl("{site.url}/sender", callback=self.sender)
            self.crawl("{site.url}/hang-up", callback=self.page, errback=self.failed, retries=0)
            self.crawl_sitemap("{site.url}/map", callback=self.page)

        def page(self, response):
            self.crawl(response.links(), callback=self.page)

        def failed(self, response):
            self.crawl("/after-failure", callback=self.page)

        def sender(self, response):
            self.send_message("p", "{site.url}/by-message")

        def on_message(self, project, url):
            self.crawl(url, callback=self.page)
    """)
    assert {"/from-data", "/by-message", "/listed", "/after-failure"} < referers(site).keys()
    assert set(referers(site).values()) == {None}


def test_the_policy_holds_whatever_the_callback_does_to_the_page(pipeline, site):
    site.pages = {"/": "<html><head><meta name=referrer content=no-referrer></head><p>x", "/a": ""}
    body = "response.doc('head').remove(); response.headers = None; self.crawl('/a', callback=self.page)"
    pipeline.crawl(script(f"{site.url}/", body))
    assert referers(site) == {"/": None, "/a": None}
