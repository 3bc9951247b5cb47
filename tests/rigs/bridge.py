"""A client of the bridge, and WHOIS and DNS servers for it to ask."""

import itertools
import json
import socketserver
import threading
from contextlib import contextmanager

import dns.message
import dns.rcode
import dns.rrset
import redis

KEY = "aparser_redis_api"
REJECTED = f"pyspider_like:bridge:{KEY}:rejected"
_ids = itertools.count()


class Client:
    def __init__(self, url, key=KEY):
        self.url, self.key = url, key
        self.redis = redis.Redis.from_url(url, protocol=2, socket_timeout=60)

    def push(self, parser, query, preset="default", **overrides):
        """Returns the key of its reply."""
        name = f"id-{next(_ids)}"
        self.redis.lpush(self.key, json.dumps([name, parser, preset, query, overrides]))
        return f"{self.key}:{name}"

    def pop(self, key):
        found = self.redis.blpop([key], 40)
        assert found, f"no reply in {key}"
        return json.loads(found[1])

    def ask(self, *request, **overrides):
        return self.pop(self.push(*request, **overrides))

    def error(self, *request, **overrides):
        reply = self.ask(*request, **overrides)
        assert reply["success"] == reply["info"]["success"] == 0
        return reply["error"]


def start_bridge(cli, url, *arguments, before=()):
    bridge = cli.start(*before, "bridge", "--redis", url, *arguments)
    bridge.wait_for("The bridge is serving")
    return bridge


@contextmanager
def _serving(server):
    server.daemon_threads, server.asked = True, []
    server.address = f"127.0.0.1:{server.server_address[1]}"
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    with server:
        yield server
        server.shutdown()


def whois_server(answers):
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            self.server.asked.append(term := self.rfile.readline().decode().strip())
            self.wfile.write(answers.get(term, f'No match for "{term.upper()}".').encode())

    return _serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler))


def dns_server(zone):
    """`zone` maps a name to its records, by type."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            query = dns.message.from_wire(self.request[0])
            answer, question = dns.message.make_response(query), query.question[0]
            self.server.asked.append(name := question.name.to_text())
            if name not in zone:
                answer.set_rcode(dns.rcode.NXDOMAIN)
            elif records := zone[name].get(question.rdtype.name):
                answer.answer.append(dns.rrset.from_text(name, 60, "IN", question.rdtype, *records))
            self.request[1].sendto(answer.to_wire(), self.client_address)

    return _serving(socketserver.ThreadingUDPServer(("127.0.0.1", 0), Handler))
