"""What a busy service keeps of its throughput under the default overhead budget."""

import csv
import statistics
from collections.abc import Callable
from contextlib import AbstractContextManager

import tracers
from common import PROGRAMS, Row, build, output_of, started

# Gives requests a second, and the 99th percentile and the longest of their times in microseconds.
Load = Callable[[], list[float]]
Tracer = Callable[[], AbstractContextManager[object]]


def latencies(result: list[float]) -> str:
    return f"p99 {result[1]:,.0f} us, longest {result[2]:,.0f} us"


def describe(result: list[float], untraced: list[float]) -> str:
    return f"{result[0] / untraced[0]:.1%} kept, {latencies(result)}"


def compare(name: str, load: Load, ours: Tracer, peer_load: Load, theirs: Tracer) -> list[Row]:
    """The first load under utrace includes the time that the budget takes to act."""

    def one_round() -> tuple[list[float], ...]:
        untraced = load()
        with ours():
            return untraced, load(), load()

    untraced, first, second = (
        [statistics.median(column) for column in zip(*runs)]
        for runs in zip(*(one_round() for _ in range(5)))
    )
    with theirs():
        peer = f"bpftrace {describe(peer_load(), untraced)}"

    def row(measure: str, traced: list[float], peer: str = "") -> Row:
        kept = traced[0] / untraced[0]
        result = describe(traced, untraced)
        return Row(measure, result, peer, f"{kept:.2f}", "at least 0.85", kept >= 0.85)

    return [
        Row(f"{name}, untraced", f"{untraced[0]:,.0f} requests/s, {latencies(untraced)}"),
        row("The same, from the attach on", first, peer),
        row("The same load again", second),
    ]


def server_rows(ms: int) -> list[Row]:
    program = build(PROGRAMS / "server.c", "gcc -O2 -g -pthread")
    with started(program) as server:
        tracers.ask(server, 1)
        return compare(
            "10 million calls a second",
            lambda: tracers.ask(server, ms),
            lambda: tracers.utrace(server.pid, "-F", "digest", "-F", "request"),
            lambda: tracers.ask(server, ms // 4),
            lambda: tracers.bpftrace(program, ["digest", "request"]),
        )


def redis_rows(requests: int, peer_functions: int) -> list[Row]:
    program = tracers.private_copy("redis-server")
    with tracers.redis(program) as (pid, socket):

        def load(count: int) -> list[float]:
            report = output_of("redis-benchmark", "-s", socket, "-n", count, "-t", "set", "--csv")
            (row,) = csv.DictReader(report.splitlines())
            return [
                float(row["rps"]),
                float(row["p99_latency_ms"]) * 1e3,
                float(row["max_latency_ms"]) * 1e3,
            ]

        # bpftrace would take many minutes to close probes on all the functions, so it gets the
        # most called.
        with tracers.utrace(pid, "-F", "*", "--sort", "count", *tracers.NO_BUDGET) as profile:
            load(200)
        busiest = [row["name"] for row in profile if row["type"] == "function"][:peer_functions]
        return compare(
            "redis-server, `-F '*'`",
            lambda: load(requests),
            lambda: tracers.utrace(pid, "-F", "*"),
            lambda: load(requests // 100),
            lambda: tracers.bpftrace(program, busiest),
        )


def run(quick: bool) -> list[Row]:
    return [
        *server_rows(400 if quick else 4000),
        *redis_rows(*((20000, 3) if quick else (300000, 40))),
    ]
