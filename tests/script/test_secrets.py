"""What a script reads from `self.secrets`, and what is left of that in its outcome."""

import base64
import html
import json
import logging
import sys
from urllib.parse import quote, quote_plus

import pytest
from msgspec import msgpack

from pyspider_like import BaseHandler, CrawlError, config, secret
from pyspider_like.model.concealing import Concealer, Revealer
from pyspider_like.model.masking import Masker, revealed, shown
from pyspider_like.model.page import Page
from pyspider_like.model.project import Project, Script, ScriptInfo
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Options, Task
from pyspider_like.model.urls import md5string
from pyspider_like.script.loading.loader import LoadedScript, load
from pyspider_like.script.running import time_limit
from pyspider_like.script.running.runner import run_page
from pyspider_like.testing import run_callback

PLAIN, ODD = "Zq7plainXv3", 'Zq7 o/d+d"=é&Xv3'
URL = "http://127.0.0.1/"
FORM = '<form method="post" {}><input name="pw"><input type="hidden" name="token" value="t"></form>'


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


def handler_of(work):
    class Handler(BaseHandler):
        def page(self, response):
            return work(self, self.secrets["KEY"])

    return Handler


def outcome_of(handler, value, body=""):
    project = Project("p", Script(""), ScriptInfo(secret_tag="tag"))
    script = LoadedScript(handler, project, secrets={"KEY": value})
    page = Page(Task("p", "id", URL, Options("page")), URL, 200, b"HTTP/1.1 200\r\n", body.encode())
    try:
        outcome = run_page(script, page)
    finally:
        script.unload()
        time_limit.stop_watching()
    assert outcome.reason is None, outcome.track
    return outcome


def sent(outcome, value):
    (links,) = outcome.links
    task = Revealer({"KEY": value}).task(Task("p", "", links.urls[0], links.options), "tag")
    return task.url, task.options


def id_of(outcome):
    (links,) = outcome.links
    return links.taskids[0] if links.taskids else md5string(links.urls[0])


REQUESTS = {
    "params": lambda self, key: self.crawl(URL, params={"k": key}),
    "path": lambda self, key: self.crawl(f"{URL}bot{quote(key, safe='')}/get"),
    "password": lambda self, key: self.crawl(f"http://bob:{quote(key, safe='')}@127.0.0.1/"),
    "header": lambda self, key: self.crawl(URL, headers={"X-Key": f"Bearer {key}"}, cookies={"k": key}),
    "basic": lambda self, key: self.crawl(URL, headers={"Authorization": basic(f"bob:{key}")}),
    "form": lambda self, key: self.crawl(URL, data={"pw": key}, session="me"),
    "session": lambda self, key: self.crawl(URL, params={"k": key}, session="me"),
    "json": lambda self, key: self.crawl(URL, json={"pw": key}),
    "save": lambda self, key: self.crawl(URL, save={"k": [key]}, js_script=key),
    "proxy": lambda self, key: self.crawl(URL, proxy=[f"me:{key}@127.0.0.1:1"]),
    "download": lambda self, key: (
        self.download(f"{URL}{quote(key, safe='')}/a.pdf", params={"k": key}) and None
    ),
}


@pytest.mark.parametrize("kind", REQUESTS)
def test_a_stored_request_holds_no_value_and_goes_out_with_the_present_one(kind):
    class Unmasked(BaseHandler):
        def page(self, response):
            REQUESTS[kind](self, ODD)

    before, after = (outcome_of(handler_of(REQUESTS[kind]), value) for value in (PLAIN, ODD))
    for outcome in (before, after):
        assert b"Zq7" not in msgpack.encode(outcome) and b"Ym9iOl" not in msgpack.encode(outcome)
    assert id_of(before) == id_of(after)
    url, options = sent(outcome_of(Unmasked, "unused"), "unused")
    assert (sent(after, ODD)[0], sent(after, ODD)[1].fetch) == (url, options.fetch)
    rotated_url, rotated = sent(before, ODD)
    assert rotated_url.replace("%20", "+") == url.replace("%20", "+")
    assert (rotated.fetch, rotated.save) == (options.fetch, options.save)


@pytest.mark.parametrize("attributes", ["", 'enctype="multipart/form-data"', 'accept-charset="windows-1252"'])
def test_a_submitted_password(attributes):
    login = handler_of(lambda self, key: self.submit("form", {"pw": key}))
    before, after = (outcome_of(login, value, FORM.format(attributes)) for value in (PLAIN, ODD))
    assert b"Zq7" not in msgpack.encode(after) and id_of(before) == id_of(after)
    fetch = sent(after, ODD)[1].fetch
    assert b"Zq7" in fetch.data and b"Xv3" in fetch.data
    assert dict(fetch.headers)["Content-Type"].partition("boundary=")[2].encode() in fetch.data


def test_a_secret_that_is_a_whole_url_keeps_only_its_host():
    crawl = handler_of(lambda self, key: self.crawl(key, proxy=key.partition("/feed")[0]))
    feed = "http://bob:Zq7word@127.0.0.1:8/feed/Zq7?a=b"
    outcome = outcome_of(crawl, feed)
    assert b"Zq7" not in msgpack.encode(outcome) and "127.0.0.1:8" in outcome.links[0].urls[0]
    assert sent(outcome, feed)[0] == feed


def test_a_scripts_own_ids_do_not_change_with_the_value():
    class Handler(handler_of(REQUESTS["params"])):
        def get_taskid(self, task):
            return md5string(f"own {task['url']}")

    assert id_of(outcome_of(Handler, PLAIN)) == id_of(outcome_of(Handler, ODD))


def test_a_page_cannot_ask_for_a_secret_by_writing_its_mark():
    marks = "<secret:KEY> <secret:KEY:plain> <secret:KEY#guess>"
    echo = handler_of(
        lambda self, key: self.crawl(f"{URL}?{marks}", data=marks, headers={"X": marks}, save=key)
    )
    url, options = sent(outcome_of(echo, PLAIN), PLAIN)
    assert PLAIN not in f"{url} {options.fetch}" and options.fetch.data == marks.encode()


def test_every_spelling_is_masked_in_results_prints_logs_and_errors(capsys, caplog):
    def work(self, key):
        texts = [key, quote(key), quote_plus(key), json.dumps(key), repr(key.encode()), html.escape(key)]
        texts += [quote(quote_plus(key)), basic(f"bob:{key}"), basic(f"{key}:")]
        print(*texts)
        print(*texts, file=sys.stderr)
        logging.getLogger("own").warning("%s", texts)
        yield {"texts": texts, key: 1}
        raise ValueError(f"{key:.14} {'.' * 970}{key}")

    outcome = run_callback(handler_of(work), "page", secrets={"key": ODD}, check=False)
    assert all("<secret:KEY>" in text for text in outcome.results[0]["texts"])
    shown = [str(outcome.results), outcome.log, outcome.error, capsys.readouterr().err, caplog.text]
    assert all("<secret:KEY>" in text and "Zq7" not in text for text in shown), shown


@pytest.mark.parametrize(
    "written",
    [
        "Zq7%20%22'%26%3C!~",  # by encodeURIComponent
        "Zq7%20%22%27%26%3C!~",  # and then in a query
        "Zq7%20%22'&%3C!~",  # by encodeURI
        "Zq7+%22%27%26%3C%21%7E",
        "Zq7 \"'&amp;&lt;!~",
        "Zq7 &quot;'&amp;&lt;!~",
        "Zq7 &quot;'&amp;<!~",
        "Zq7 &quot;&#39;&amp;&lt;!~",
        "Zq7 &quot;&#039;&amp;&lt;!~",
        "Zq7 &#34;&#39;&amp;&lt;!~",
        "Zq7 \\&quot;'&amp;&lt;!~",  # JSON in an attribute
        "Zq7 \\\"'\\u0026\\u003c!~",
    ],
)
def test_what_browsers_and_templates_make_of_punctuation(written):
    value = "Zq7 \"'&<!~"
    stored = Masker([("KEY", value)]).conceal(written, "tag")
    assert (shown(stored), revealed(stored, "tag", lambda _: value)) == ("<secret:KEY>", written)


def test_local_storage_stays_json_with_any_new_value():
    def storage(value):
        return tuple((URL, '"k"', json.dumps(text, ensure_ascii=False)) for text in (value, f'["{value}"]'))

    stored = Concealer(Masker([("KEY", PLAIN)]), "tag").storage(storage(PLAIN))
    task = Revealer({"KEY": ODD}).task(Task("p", "", URL, storage=stored), "tag")
    plain, nested = (json.loads(value) for *_, value in task.storage)
    assert (plain, json.loads(nested)) == (ODD, [ODD])


def test_results_keep_their_shape_and_other_projects_secrets_leave_them_alone():
    secrets = {"KEY": "123456", "OTHER": "banana"}
    outcome = run_callback(handler_of(lambda self, key: [91234567, key, "banana"]), "page", secrets=secrets)
    assert outcome.results == [[91234567, "<secret:KEY>", "banana"]]


def test_a_value_that_is_part_of_its_own_mark():
    outcome = run_callback(handler_of(lambda self, key: print(key)), "page", secrets={"KEY": "secret"})
    assert outcome.log == "<secret:KEY>\n"


def test_a_test_sees_the_links_as_they_are_sent(monkeypatch):
    monkeypatch.setenv("PYSPIDER_LIKE_SECRET_KEY", PLAIN)
    assert run_callback(handler_of(REQUESTS["params"]), "page").links == [f"{URL}?k={PLAIN}"]


@pytest.mark.parametrize(
    ("secrets", "complaint"),
    [
        ({}, "Set PYSPIDER_LIKE_SECRET_KEY in the environment"),
        ({"KEY": ""}, "KEY is not set"),
        ({"KEY": "1234"}, "fewer than 6 characters"),
        ({"KEY": 12345678}, "must be text"),
        ({"A KEY": PLAIN}, "cannot name a secret"),
    ],
)
def test_a_secret_that_cannot_be_used(secrets, complaint):
    with pytest.raises(CrawlError, match=complaint):
        run_callback(handler_of(lambda self, key: None), "page", secrets=secrets)


@pytest.mark.parametrize("secrets", [{}, {"KEY": "1234"}])
def test_a_callback_that_lacks_a_secret_is_not_retried(secrets):
    class Handler(BaseHandler):
        def page(self, response):
            return self.secrets["KEY"]

    assert run_callback(Handler, "page", secrets=secrets, check=False).reason is Reason.MISSING_SECRET


def test_it_is_a_mapping_that_shows_no_values():
    work = handler_of(lambda self, key: [self.secrets.get("no", 1), "no" in self.secrets, repr(self.secrets)])
    assert run_callback(work, "page", secrets={"KEY": PLAIN}).results == [[1, False, "<secrets KEY>"]]


def test_what_is_saved_of_a_script_holds_no_value_and_it_may_use_every_core():
    source = (
        "from pyspider_like import BaseHandler, config, secret\n"
        "class Handler(BaseHandler):\n"
        "    crawl_config = {'proxy': secret('PROXY'), 'notify': secret('HOOK'), 'cookies': {'k': secret('KEY')}}\n"
        "    @config(headers={'X': secret('KEY')})\n"
        "    def page(self, response):\n"
        "        self.crawl(response.url, params={'k': self.secrets['KEY']})\n"
    )
    secrets = {"KEY": ODD, "PROXY": "me:Zq7@pw@127.0.0.1:1", "HOOK": f"{URL}hooks/Zq7"}
    script = load(Project("p", Script(source)), lambda _: None, secrets)
    script.unload()
    assert b"Zq7" not in msgpack.encode(script.info) and not script.info.shared_state
    task = script.preparer([URL], print)(Task("p", "", URL))
    assert task.options.fetch.proxy == "me:Zq7%40pw@127.0.0.1:1"


def test_a_programs_class_reads_the_environment_in_its_body(monkeypatch):
    monkeypatch.setenv("PYSPIDER_LIKE_SECRET_EARLY", "Zq7early")

    class Handler(BaseHandler):
        key = secret("EARLY")

        @config(headers={"X": key})
        def page(self, response):
            return self.key

    assert run_callback(Handler, "page").results == ["<secret:EARLY>"]


def test_a_pyspider_script_may_have_its_own_use_for_the_name():
    class Handler(BaseHandler):
        secrets = ("mine",)

        def page(self, response):
            return self.secrets

    assert run_callback(Handler, "page").results == [["mine"]]
