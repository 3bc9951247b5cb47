"""A plain worker for Net::HTTP requests: threads, redis-py and requests. Takes a URL, a key and a count."""

import json
import sys
import threading
from typing import Any

import redis
import requests

RESULT_TTL = 3600
TIMEOUT = 60


def fetch(session: requests.Session, url: str) -> dict[str, Any]:
    try:
        response = session.get(url, timeout=TIMEOUT)
    except requests.RequestException as error:
        return {"success": 0, "error": str(error)}
    return {
        "code": response.status_code,
        "reason": response.reason,
        "headers": "\n".join(f"{name}: {value}" for name, value in response.headers.items()),
        "data": response.text,
        "response": {"URI": response.url, "Redirects": [{"URI": hop.url} for hop in response.history]},
        "success": 1,
    }


def work(url: str, key: str) -> None:
    client: Any = redis.Redis.from_url(url, socket_timeout=None)
    session = requests.Session()
    session.trust_env = False  # or every request would search the environment for proxies
    while True:
        query_id, _parser, _preset, query, _overrides, options = json.loads(client.brpop(key)[1])
        reply = fetch(session, query)
        reply["query"] = {"orig": query, "first": query, "query": query}
        reply["info"] = {"success": reply["success"], "retries": 0}
        if reply_key := options.get("output_queue"):
            reply = {"queryId": query_id, "results": reply}
        else:
            reply_key = f"{key}:{query_id}"
        pipe = client.pipeline(transaction=False)
        pipe.rpush(reply_key, json.dumps(reply)).expire(reply_key, RESULT_TTL).execute()


if __name__ == "__main__":
    for _ in range(int(sys.argv[3])):
        threading.Thread(target=work, args=sys.argv[1:3]).start()
