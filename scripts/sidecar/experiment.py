"""experiment.py USERS REPORTS, with the proxy variables set: see check-sidecar.sh."""

import sys
from concurrent.futures import ThreadPoolExecutor

import requests


def get(url: str) -> str:
    return requests.get(url, timeout=60).text


users, reports = sys.argv[1:]
with ThreadPoolExecutor(100) as threads:
    burst = threads.map(get, [f"{reports}/hold"] * 100)
    input()
    print(get(users), flush=True)
    print(list(burst).count("ok"))
