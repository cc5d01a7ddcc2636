"""The mean cost of a traced call in real programs, on their most called functions."""

import contextlib
import os
import signal
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

import tracers
from common import ROOT, WORK, Row, Word, median, output_of
from tracers import NO_BUDGET, Record

Attach = Callable[[int], AbstractContextManager[object]]
# Runs the program under a tracer, and gives the CPU seconds that it took.
Workload = Callable[[Attach], float]

PLAIN = (*NO_BUDGET, "--inlined", "off", "-m", "256m")


def redis_workload(program: Path, requests: int) -> Workload:
    def work(attach: Attach) -> float:
        with tracers.redis(program) as (pid, socket), attach(pid):
            before = tracers.cpu_seconds(pid)
            output_of("redis-benchmark", "-s", socket, "-n", requests, "-t", "set,get,lpush,zadd")
            return tracers.cpu_seconds(pid) - before

    return work


def command_workload(*command: Word) -> Workload:
    def work(attach: Attach) -> float:
        with tracers.stopped_at_start(*command) as process, attach(process.pid):
            process.send_signal(signal.SIGCONT)
            usage = os.wait4(process.pid, 0)[2]
        return float(usage.ru_utime + usage.ru_stime)

    return work


def most_called(
    program: Path, work: Workload, pattern: str, count: int
) -> list[tuple[Record, int]]:
    """Those that are the only one of their name, so that each tracer can be told them."""
    profiles: list[list[Record]] = []
    stack = contextlib.ExitStack()

    def attach(pid: int) -> contextlib.ExitStack:
        profiles.append(stack.enter_context(tracers.utrace(pid, "-F", pattern, *PLAIN)))
        return stack

    work(attach)
    named: dict[str, list[Record]] = {}
    for match in tracers.matches(program, "-F", pattern, "--inlined", "off"):
        named.setdefault(match["name"], []).append(match)
    rows = [
        row
        for row in profiles[0]
        if row["type"] == "function" and len(named.get(row["name"], ())) == 1
    ]
    rows.sort(key=lambda row: -int(row["count"]))
    return [(named[row["name"]][0], row["count"]) for row in rows[:count]]


def steps_of_call(match: Record) -> float:
    """As if each exit were as likely as the next."""
    entry, *exits = match["probes"]
    stepped: list[bool] = [
        probe["stepped"] and probe["offset"] != entry["offset"] for probe in exits
    ]
    return float(entry["stepped"]) + sum(map(int, stepped)) / max(len(stepped), 1)


def rows_for(name: str, program: Path, work: Workload, pattern: str, count: int) -> list[Row]:
    chosen = most_called(program, work, pattern, count)
    calls = sum(count for _, count in chosen)
    selection = ["--match", "glob", *(f"-F{match['symbol']}" for match, _ in chosen)]
    untraced = median(3, lambda: work(lambda pid: contextlib.nullcontext()))

    def call_us(attach: Attach) -> float:
        return (work(attach) - untraced) / calls * 1e6

    theirs = call_us(
        lambda pid: tracers.bpftrace(program, [match["symbol"] for match, _ in chosen])
    )
    rows = []
    for mode in ("auto", "sites", "ret", "uretprobe"):
        options = (*selection, "--exit-probes", mode)
        ours = call_us(lambda pid: tracers.utrace(pid, *options, *PLAIN))
        plans = {
            match["symbol"]: match
            for match in tracers.matches(program, *options, "--inlined", "off")
        }
        steps = (
            sum(steps_of_call(plans[match["symbol"]]) * count for match, count in chosen) / calls
        )
        aim, met = ("at most 1", ours <= theirs) if mode == "auto" else ("", None)
        result = f"{ours:.1f} us, {steps:.2f} steps"
        rows.append(
            Row(
                f"{name}, `--exit-probes {mode}`",
                result,
                f"bpftrace {theirs:.1f} us",
                f"{ours / theirs:.2f}",
                aim,
                met,
            )
        )
    return rows


def run(quick: bool) -> list[Row]:
    count, scale = (3, 1) if quick else (10, 5)
    redis = tracers.private_copy("redis-server")
    cargo = tracers.private_copy(
        Path(output_of("rustc", "--print", "sysroot").strip()) / "bin/cargo"
    )
    example = ROOT / "examples" / "tokio-shop"
    settings = (
        "--config",
        example / ".cargo/config.toml",
        "--manifest-path",
        example / "Cargo.toml",
    )
    output_of("cargo", "build", "--release", "--target-dir", WORK / "tokio-shop", *settings)
    shop = WORK / "tokio-shop/release/shop"
    return [
        *rows_for("redis-server", redis, redis_workload(redis, 100 * scale), "*", count),
        *rows_for("cargo tree", cargo, command_workload(cargo, "tree", *settings), "*", count),
        *rows_for("tokio example", shop, command_workload(shop, 300 * scale), "*", count),
    ]
