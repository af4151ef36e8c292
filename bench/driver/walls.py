"""The walls inside an origin: tenants, routes, deadlines and quotas."""

import time
from collections.abc import Mapping
from functools import partial

from .lab import Figures, Lab
from .report import Result, table
from .rounds import Rounds
from .servers import Nginx


def measure(lab: Lab) -> Result:
    """A table for each kind of trouble."""
    return Result("\n\n".join(story(lab) for story in (flood, stalled_route, overload, quotas, many_tenants)))


def tell(lab: Lab, seconds: float, stories: Mapping[str, list[object]], fewest: int = 3) -> Rounds:
    """Runs each story afresh in every round. The origin is a second thread of the load."""

    def run(args: list[object]) -> Figures:
        return lab.load("walls", *args, "--seconds", lab.seconds(seconds), cores=lab.two_cores).read()

    return Rounds.among(lab, 0, {title: partial(run, args) for title, args in stories.items()}, fewest)


def service(rounds: Rounds, title: str) -> list[str]:
    """The share of calls that were served in the worst round, and their p99 if every round has one."""
    has_p99 = len(rounds.values(title, "p99_ms")) == len(rounds)
    p99 = f"{rounds.median(title, 'p99_ms'):.0f} ms" if has_p99 else "–"
    return [f"{min(rounds.values(title, 'served')):.0%}", p99]


def flood(lab: Lab) -> str:
    """Other tenants' latency while one keeps 5,000 requests queued."""
    queued = lab.count(5_000)
    plain: list[object] = ["flood", "--callers", queued + 16]
    stories: dict[str, list[object]] = {
        "no tenants named": [*plain, "--anonymous"],
        "tenants": plain,
        "tenants, and the queue is full": ["flood", "--callers", queued + 200, "--keys", f"queue = {queued}"],
    }
    rounds = tell(lab, 4, stories)
    rows = [
        [name, f"{rounds.median(name, 'queued'):,.0f}", *service(rounds, name), f"{rounds.median(name, 'busy'):.1%}"]
        for name in stories
    ]
    return table(["a flood", "queued", "others served", "their p99", "slots in use, at the origin"], rows)


def stalled_route(lab: Lab) -> str:
    """One path's latency while calls to another never end."""
    route = ["--keys", "routes.stall = { paths = '/stall', in_flight = 4 }"]
    stalled: list[object] = ["stall", "--stalled", lab.count(2_000)]
    alone = "nothing stalled"
    stories: dict[str, list[object]] = {
        alone: ["stall", "--stalled", 0, *route],
        "no route": stalled,
        "a route with `in_flight = 4`": [*stalled, *route],
    }
    rounds = tell(lab, 3, stories)
    rows = []
    for name in stories:
        served, p99 = service(rounds, name)
        comparable = "–" not in (p99, service(rounds, alone)[1])
        ratio = f"{rounds.ratio(name, alone, 'p99_ms'):.2f}×" if comparable else "–"
        rows.append([name, f"{max(rounds.values(name, 'held')):.0f}", served, p99, ratio])
    return table(["a stalled path", "slots that it holds", "others served", "their p99", "÷ nothing stalled"], rows)


def overload(lab: Lab) -> str:
    """What reaches callers in time at twice the origin's capacity."""
    stories: dict[str, list[object]] = {
        'callers hang up, `queue_timeout = "1s"`': ["overload", "--unstated", "--keys", "queue_timeout = '1s'"],
        'callers hang up, `queue_timeout = "500ms"`': ["overload", "--unstated", "--keys", "queue_timeout = '500ms'"],
        "each request has a `timeout` of 1 s": ["overload"],
    }
    rounds = tell(lab, 4, stories)
    rows = []
    for name in stories:
        capacity, sent, in_time = (rounds.median(name, key) for key in ("capacity", "sent", "in_time"))
        rows.append([name, f"{capacity:.0f}/s", f"{sent:.0f}/s", f"{in_time:.0f}/s", f"{in_time / capacity:.0%}"])
    return table(["twice the capacity", "capacity", "sent", "answered in time", "of the capacity"], rows)


def quotas(lab: Lab) -> str:
    """The fullest window that the origin saw, under a quota at each level."""
    limits = ['quota = "40/500ms"', 'routes.all.quota = "40/500ms"', 'tenants.cost_quota = "400/500ms"']
    shared = "retry = { backoff = '10ms', budget = 1 }\nroutes.all.paths = '/'\n"
    stories: dict[str, list[object]] = {
        f"`{limit}`" if limit else "none": ["quota", "--window-ms", 500, "--keys", shared + limit]
        for limit in ["", *limits]
    }
    rounds = tell(lab, 5, stories, fewest=2)
    rows = [
        [name, *(f"{sum(rounds.values(name, key)):,.0f}" for key in ("requests", "retries"))]
        + [f"{max(rounds.values(name, 'fullest_window')):.0f}"]
        for name in stories
    ]
    return table(["quota", "requests at the origin", "retries", "most in any 500 ms"], rows)


def many_tenants(lab: Lab) -> str:
    """CPU per request and resident memory, as tenants grow in number and then give way to others."""
    many, window = lab.count(100_000), lab.seconds(15)
    toml = f"defaults = {{ connections = 32, tenants = {{ in_flight = 8, quota = '10000000/{window * 1e3:.0f}ms' }} }}"
    base = ["tenants", Nginx(lab).url(), "--requests", many, "--callers", 128, "--toml", toml]
    with lab.session():
        few_tenants, many_tenants = (lab.load(*base, "--tenants", count) for count in (10, many))
        for process in (few_tenants, many_tenants):
            process.read()
            process.round()
        rounds = Rounds.among(lab, 15, {"few": few_tenants.round, "many": many_tenants.round}, fewest=5)
        megabytes = [process.resident_megabytes() for process in (few_tenants, many_tenants)]

    changing = lab.load(*base, "--tenants", 3 * many)
    changing.read()
    generations = []
    for generation in range(3):
        time.sleep(1.2 * window if generation else 0)
        changing.round()
        generations.append(f"{changing.resident_megabytes():.1f}")

    rows = [
        [f"{count:,}", f"{rounds.median(name, 'cpu_us'):.1f} µs", f"{rounds.ratio(name, 'few', 'cpu_us'):.2f}×"]
        + [f"{memory:.1f} MB"]
        for name, count, memory in zip(("few", "many"), (10, many), megabytes, strict=True)
    ]
    return (
        table(["tenants", "CPU per request", "÷ 10 tenants", "resident memory"], rows)
        + f"\n\nThree sets of {many:,} new tenants, each after the last had gone idle, left the process at"
        + f" {generations[0]}, {generations[1]} and {generations[2]} MB."
    )
