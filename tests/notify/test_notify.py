"""Messages about runs, to real HTTP and SMTP servers."""

import asyncio
import email.policy
import json
import threading
import time

import pytest
from aiosmtpd.controller import Controller

from benchmarks.servers import HOST, free_port
from pyspider_like.notify import targets
from pyspider_like.notify.notifier import Notifier
from pyspider_like.storage import notifications
from pyspider_like.storage.tables import Part
from tests.rigs.pipeline import pipeline_in
from tests.rigs.shop import FORBIDDEN, Shop, watcher
from tests.rigs.support import until

HOOK = "https://hooks.invalid/never-called"  # the pipeline rig has no notifier


@pytest.fixture
def shop(site):
    return Shop(site)


@pytest.fixture
def hook(other_site):
    other_site.default = "ok"
    return other_site


def taken(pipeline):
    """The stored messages, which are then removed as if delivered."""
    found = []
    with pipeline.databases[Part.TASKDB].transaction() as connection:
        while waiting := notifications.oldest(connection):
            for each in waiting:
                found.append(json.loads(each.payload))
                notifications.remove(connection, each)
    return found


def events(pipeline):
    return [each["events"] for each in taken(pipeline)]


def save(cli, shop, notify, *command, **config):
    cli.script(f"class Handler(BaseHandler):{watcher(notify=notify, **config)}")
    return [*command, "spider.py", "-a", f"url={shop.url}", "--rate", "inf"]


def test_each_event_is_sent_once(tmp_path, database_urls, shop):
    with pipeline_in(tmp_path, database_urls) as pipeline:
        pipeline.crawl(watcher(notify=HOOK, age=3600), url=shop.url)
        assert (pipeline.status.undelivered, events(pipeline)) == (1, [["changes"]])
        pipeline.again()
        assert events(pipeline) == []
        shop.answer_for_products(FORBIDDEN)
        for after in (86_400, 86_400, 1, 3600):
            pipeline.again(after=after)
        assert events(pipeline) == [["broken"], ["broken"]]
        shop.site.pages.clear()
        shop.prices["p00"] = 1
        pipeline.again()
        (message,) = taken(pipeline)
    assert (message["events"], message["verdict"], message["changed"]) == (
        ["recovered", "changes"],
        "complete",
        1,
    )
    assert (message["title"], message["examples"][0]["previous"]["price"]) == ("p: run 7 has recovered", "10")
    assert 'price "10" -> "1"' in message["message"]


def test_the_user_chooses_the_events(pipeline, shop):
    notify = [{"url": f"{HOOK}/1", "on": "broken"}, {"url": f"{HOOK}/2", "on": ["partial"]}]
    shop.answer_for_products(FORBIDDEN, ["p00"])
    pipeline.crawl(watcher(notify=notify), url=shop.url)
    assert events(pipeline) == [["partial"]]


def test_a_run_that_goes_on_and_on_is_reported_as_broken_before_its_end(pipeline, site):
    shop = Shop(site, 60)
    shop.answer_for_products(FORBIDDEN)
    pipeline.save(watcher(notify=HOOK, stalled_after=30), rate=1, url=shop.url)
    pipeline.control.start("p")
    pipeline.finish(for_seconds=45)
    (message,) = taken(pipeline)
    assert (message["event"], message["ended"], pipeline.run.verdict) == ("broken", None, "running")
    pipeline.finish()
    assert (pipeline.run.verdict, events(pipeline)) == ("broken", [])


def test_secrets_are_masked_and_crawled_text_stays_text(pipeline, shop):
    shop.prices = {
        "p00": "&lt;!channel&gt; header-secret cookie-secret arg-secret line-secret pwd='code-secret'"
    }
    shop.site.pages["/list/0"] = '<a class="product" href="/product/p00?page=1&api_key=query-secret">x</a>'
    config = {
        "headers": {"Authorization": "Bearer header-secret", "Cookie": "a=line-secret; b=2"},
        "cookies": {"id": "cookie-secret"},
    }
    url = shop.url.replace("://", "://me:url-secret@")
    pipeline.crawl(watcher(notify=HOOK, **config), url=url, token="arg-secret")
    (message,) = taken(pipeline)
    assert "-secret" not in json.dumps(message)
    assert message["examples"][0]["url"].endswith("/product/p00?page=1&api_key=***")
    assert ("<!channel>" in message["message"], "<!channel>" in message["text"]) == (True, False)


@pytest.mark.parametrize("scheme", ["http", "json"])
def test_one_posts_to_a_webhook_before_it_exits(cli, shop, hook, scheme):
    answers = iter([(500, {}, ""), (302, {"Location": "/elsewhere"}, ""), "ok"])
    hook.default = lambda _: next(answers)
    done = cli.run(*save(cli, shop, f"{scheme}://me:hush@{HOST}:{hook.port}/hush?token=hush", "one"))
    assert [(each.method, each.path) for each in hook.requests] == [("POST", "/hush?token=hush")] * 3
    assert hook.requests[2].headers["Content-Type"] == "application/json"
    assert hook.requests[2].headers["Authorization"].startswith("Basic ")
    message = json.loads(hook.requests[2].body)
    assert (message["project"], message["new"], len(message["examples"])) == ("spider", 20, 5)
    assert ("cannot notify" in done.stderr, "hush" in done.stderr) == (True, False)


def test_a_message_on_which_a_service_crashes_is_given_up_after_a_week(pipeline, monkeypatch, caplog):
    async def crash(url, _payload):
        raise KeyError(url)

    async def send():
        async with Notifier(taskdb, time.time) as notifier:
            notifier.send_waiting()
            await notifier.finish()

    monkeypatch.setattr(targets, "deliver", crash)
    taskdb = pipeline.databases[Part.TASKDB]
    with taskdb.transaction() as connection:
        notifications.add(connection, "p", "service://hush", "{}", time.time() - 8 * 86400)
    asyncio.run(send())
    assert taken(pipeline) == []
    assert ("after a week (KeyError)" in caplog.text, "hush" in caplog.text) == (True, False)


def test_a_mail_goes_through_apprise(cli, shop):
    class Inbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    server = Controller(inbox := Inbox(), hostname=HOST, port=free_port())
    server.start()
    try:
        shop.answer_for_products(FORBIDDEN)
        url = f"mailto://{HOST}:{server.port}?from=crawl@example.invalid&to=me@example.invalid"
        cli.run(*save(cli, shop, url, "one"), status=1)
    finally:
        server.stop()
    (mail,) = inbox
    assert mail["Subject"] == "spider: run 1 is broken"
    assert "20 of 20 pages for product failed" in mail.get_body().get_content().replace(
        "&nbsp;", " "
    ).replace("\xa0", " ")


def test_a_hanging_webhook_holds_no_crawl_back_and_a_crash_loses_no_message(cli, shop, hook):
    released = threading.Event()
    hook.default = lambda _: released.wait(60) and None
    cli.run(*save(cli, shop, hook.url, "project", "add", "--start", snapshot=True))
    service = cli.start_all()
    until(lambda: hook.requests)
    shop.prices["p00"] = 1
    cli.run("project", "start", "spider")
    assert "2 notifications" in cli.run("project", "wait", "spider").stderr
    service.kill_tree()
    hook.default = "ok"
    released.set()
    before = len(hook.requests)
    cli.start("all")
    until(lambda: not cli.status()["undelivered"])
    assert [json.loads(each.body)["run"] for each in hook.requests[before:]] == [1, 2]


def test_a_stalled_run_is_reported_and_so_is_its_recovery(cli, shop, hook):
    released, listing = threading.Event(), shop.site.default
    shop.site.pages["/list/1"] = lambda request: released.wait(60) and listing(request)
    cli.run(*save(cli, shop, hook.url, "project", "add", "--start", stalled_after=3))
    cli.start_all()
    until(lambda: hook.requests)
    assert "stalled" in cli.lines("project", "runs", "spider", "--json")[0]["why"]
    released.set()
    until(lambda: hook.requests[1:])
    stalled, recovered = (json.loads(each.body) for each in hook.requests)
    assert (stalled["event"], stalled["verdict"], recovered["events"]) == (
        "stalled",
        "running",
        ["recovered", "changes"],
    )
