"""Proxies and certificates, through Debian's tinyproxy and microsocks where they can show it."""

import ssl
from collections import Counter
from contextlib import closing

import pytest
import trustme

from benchmarks.servers import HOST, find_program, free_port, serving
from pyspider_like.http.options import make_fetch
from pyspider_like.model.errors import ScriptError
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Fetch, Options, Task
from tests.conftest import PROXY_PASSWORD, require
from tests.http.test_transport import fetch, fetch_all, task
from tests.rigs.support import Site


@pytest.fixture
def authority(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.path = tmp_path / "ca.pem"
    return authority


def tls_site(authority, ask_for_certificate=False):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(HOST).configure_cert(context)
    if ask_for_certificate:
        authority.configure_trust(context)
        context.verify_mode = ssl.CERT_REQUIRED
    return closing(Site(tls=context))


def test_credentials_reach_the_proxy_each_time_and_never_the_origin(cli, site, tinyproxy):
    proxy, _ = tinyproxy()
    site.pages = {
        "/": lambda _: (503, {}, "") if len(site.requests) == 1 else (302, {"Location": "/b"}, ""),
        "/b": "x",
    }
    done = cli.run("--debug", "--data-path", "data", "one", cli.script(f"""
        class Handler(BaseHandler):
            crawl_config = {{"proxy": "{proxy}"}}
            retry_delay = {{"": 0}}
            def on_start(self):
                self.crawl("{site.url}", callback=self.page)
                self.crawl("{site.url}/dead", callback=self.page, proxy="me:{PROXY_PASSWORD}@{HOST}:{free_port()}")
            def page(self, response):
                return response.text
    """))  # fmt: skip
    assert [request.path for request in site.requests] == ["/", "/", "/b"]
    for request in site.robots_requests + site.requests:
        assert ("Via" in request.headers, request.headers["Proxy-Authorization"]) == (True, None)
    assert "1 proxy_error" in done.stderr
    assert PROXY_PASSWORD not in done.stderr + cli.run("project", "tasks", "spider", "--json").stdout


def test_a_pool_goes_on_without_a_dead_member_and_never_goes_direct(site, tinyproxy):
    site.default = "x"
    (first, dying), (second, last) = tinyproxy(), tinyproxy()

    def ports_used():
        site.requests.clear()
        pages = fetch_all(*[task(site.url, proxy=[first, second])] * 40)
        return {page.reason for page in pages}, Counter(
            request.headers["Via"].split()[1] for request in site.requests
        )

    assert len(ports_used()[1]) == 2
    dying.kill()
    dying.wait()
    assert ports_used() == ({None}, {second.rpartition(":")[2]: 40})
    last.kill()
    last.wait()
    assert ports_used() == ({Reason.PROXY_ERROR}, {})


def test_a_member_that_fails_is_rested(site, other_site, tinyproxy):
    site.default, other_site.default = "x", (407, {}, "")
    pages = fetch_all(*[task(site.url, proxy=[tinyproxy()[0], other_site.url])] * 40)
    assert {page.status_code for page in pages} == {200}
    assert len(other_site.requests) == 1


def test_tls_through_a_tunnel(tinyproxy, authority):
    proxy, _ = tinyproxy()
    with tls_site(authority) as site:
        site.default = "x"
        page = fetch(
            site.url,
            proxy=proxy,
            ca_certs=authority.path,
            headers={"Proxy-Authorization": "Basic bWU6cGE1NXdvcmQ="},
        )
        assert (page.body, page.head.count(b"HTTP/1."), site.requests[0].headers["Proxy-Authorization"]) == (
            b"x",
            1,
            None,
        )
        assert fetch(site.url, proxy=proxy).reason is Reason.TLS_ERROR
        assert fetch(site.url, proxy=proxy.replace(PROXY_PASSWORD, "wrong")).reason is Reason.PROXY_ERROR
    assert fetch(f"https://{HOST}:{free_port()}/", proxy=proxy).reason is Reason.CONNECT_ERROR


def test_a_proxy_that_speaks_tls(authority):
    with tls_site(authority) as proxy:
        proxy.default = lambda request: f"{request.path} {request.headers['Proxy-Authorization']}"
        address, url = proxy.url.replace("://", "://a#b@c:d@"), f"http://{HOST}:{free_port()}/x"
        assert fetch(url, proxy=address, ca_certs=authority.path).body == f"{url} Basic YSNiQGM6ZA==".encode()
        assert fetch(url, proxy=address).reason is Reason.PROXY_ERROR


def test_socks5(site, tmp_path):
    require(find_program("microsocks"), "microsocks")
    site.default, port = "x", free_port()
    with serving("microsocks", ["-i", HOST, "-p", str(port), "-u", "me", "-P", "a@b"], tmp_path, port):
        assert fetch(site.url, proxy=f"socks5://me:a%40b@{HOST}:{port}").body == b"x"
        assert fetch(site.url, proxy=f"socks5h://me:wrong@{HOST}:{port}").reason is Reason.PROXY_ERROR
        assert (
            fetch(f"http://{HOST}:{free_port()}/", proxy=f"socks5://me:a@b@{HOST}:{port}").reason
            is Reason.CONNECT_ERROR
        )
    assert len(site.requests) == 1


def test_behind_a_proxy_addresses_and_private_names_are_refused(site):
    site.default = "proxied"
    options = Options(public_only=True, fetch=make_fetch({"proxy": site.url}))
    hosts = ("127.0.0.1", "[::1]", "localhost", "wiki", "wiki.", "DB.Internal", "nas.local", "local.invalid")
    pages = fetch_all(*(Task("p", "t", f"http://{host}:{site.port}/", options) for host in hosts))
    assert [page.reason for page in pages] == [Reason.PRIVATE_ADDRESS] * 7 + [None]
    assert len(site.requests) == 1


@pytest.mark.parametrize("proxy", [[], [""], "ftp://me:secret@host", "me:secret@two words", 5])
def test_a_wrong_proxy_is_refused_without_its_password(proxy):
    with pytest.raises(ScriptError, match="proxy") as refusal:
        make_fetch({"proxy": proxy})
    assert "secret" not in str(refusal.value)


def test_a_client_certificate(authority, tmp_path):
    client = authority.issue_cert("client.invalid")
    client.cert_chain_pems[0].write_to_path(tmp_path / "client.pem")
    client.private_key_pem.write_to_path(tmp_path / "client.key")
    with tls_site(authority, ask_for_certificate=True) as site:
        site.default = "welcome"
        known, unknown = fetch_all(
            task(
                site.url,
                ca_certs=authority.path,
                client_cert=tmp_path / "client.pem",
                client_key=tmp_path / "client.key",
            ),
            task(site.url, ca_certs=authority.path),
        )
    assert known.body == b"welcome"
    assert unknown.status_code == 599


def test_a_sites_own_407_is_not_blamed_on_the_proxy(tinyproxy, authority):
    pool = tinyproxy()[0], tinyproxy()[0]
    with tls_site(authority) as site:
        site.default = 407, {}, ""
        page = fetch(site.url, proxy=pool, ca_certs=str(authority.path))
    assert (page.status_code, page.reason, len(site.requests)) == (407, None, 1)


@pytest.mark.parametrize("scheme", ["", "socks5://"])
@pytest.mark.parametrize("password", [PROXY_PASSWORD, PROXY_PASSWORD * 50], ids=["short", "long"])
def test_a_proxy_with_an_impossible_port_is_named_without_its_password(site, scheme, password):
    unchecked = Fetch(proxy=f"{scheme}me:{password}@{HOST}:99999")  # a script's would be refused sooner
    (page,) = fetch_all(Task("p", "t", site.url, Options(fetch=unchecked)))
    assert (page.reason, page.error) == (
        Reason.PROXY_ERROR,
        f"the proxy's address, {HOST}:99999, is not valid",
    )
