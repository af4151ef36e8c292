"""Asks a sidecar for what an open dashboard does, as often: `watcher.py ADMIN_PORT`."""

import http.client
import json
import sys
import time
import urllib.parse
from typing import Any

CARDS = 12

connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))


def get(target: str) -> dict[str, Any]:
    """One of the admin pages."""
    connection.request("GET", target)
    page: dict[str, Any] = json.load(connection.getresponse())
    return page


print("{}", flush=True)
after = 0.0
while True:
    time.sleep(1)
    origins = [("origin", origin) for origin in get(f"/stats?most={CARDS}")["origins"]]
    after = get(f"/history?{urllib.parse.urlencode([*origins, ('after', str(after))])}")["now"]
