"""What one traced call costs, beside the peers and the floor; and utrace's own footprint."""

import json
import math
import re
import time
from pathlib import Path

import tracers
from common import PROGRAMS, UTRACE, WORK, Row, build, started
from tracers import NO_BUDGET, Process, ask

FUNCTIONS = ("leaf", "caller", "known")
PASSES = 5


def least_ns(target: Process, function: str, calls: int) -> float:
    """The quickest of many rounds: on a shared machine, noise only ever adds."""
    return min(ask(target, calls)[FUNCTIONS.index(function)] for _ in range(20))


def compared(
    measure: str, ours: float, peer: str, theirs: float, target: float | None = None
) -> Row:
    ratio = ours / theirs
    aim, met = (f"at most {target}", ratio <= target) if target else ("", None)
    return Row(
        measure, f"{ours / 1e3:.2f} us", f"{peer} {theirs / 1e3:.2f} us", f"{ratio:.2f}", aim, met
    )


def call_rows(
    measure: str, flags: str, function: str, calls: int, targets: dict[str, float]
) -> list[Row]:
    program = tracers.private_copy(build(PROGRAMS / "callee.c", f"gcc -g {flags}"))
    costs: dict[str, float] = {}
    with started(program) as target:
        ask(target, 1)
        # The machine's speed changes within seconds, so the tracers take turns.
        for _ in range(PASSES):
            for name, tracer in {
                "utrace": tracers.utrace(target.pid, "-F", function, *NO_BUDGET),
                "bpftrace": tracers.bpftrace(program, [function]),
                "floor": tracers.floor(program, function, target.pid),
                "perf probe": tracers.perf_probe(program, function, target.pid),
            }.items():
                with tracer:
                    costs[name] = min(least_ns(target, function, calls), costs.get(name, math.inf))
    ours = costs.pop("utrace")
    with started(
        "uftrace", "record", "--no-libcall", "-d", WORK / "uftrace.data", "-P", function, program
    ) as target:
        costs["uftrace"] = least_ns(target, function, calls)
        target.communicate()
    return [compared(measure, ours, name, cost, targets.get(name)) for name, cost in costs.items()]


def flat_out_row(seconds: int) -> Row:
    program = build(PROGRAMS / "server.c", "gcc -O0 -g -pthread -DROUNDS=1")
    with started(program, 2) as target:
        ask(target, 1)
        options = ("-p", target.pid, "-F", "digest", *NO_BUDGET, "-o", WORK / "flat-out.utrace")
        with tracers.attached("utrace: tracing", UTRACE, "record", *options) as recorder:
            before = tracers.cpu_seconds(recorder.pid)
            ask(target, seconds * 1000)
            share = (tracers.cpu_seconds(recorder.pid) - before) / seconds
    with started(UTRACE, "profile", "--json", "-i", WORK / "flat-out.utrace") as reader:
        summary = json.loads(reader.communicate()[0].splitlines()[-1])
    rate, lost = summary["calls"] / seconds / 1e6, summary["lost_events"]
    result = f"{rate:.1f} M calls/s, {lost} lost, {share:.0%} of a core"
    met = lost == 0 and share < 0.15
    return Row(
        f"Two threads flat out, recorded for {seconds} s",
        result,
        target="none lost, under 15%",
        met=met,
    )


def idle_row(seconds: int) -> Row:
    with started(build(PROGRAMS / "callee.c", "gcc -g -O0")) as target:
        ask(target, 1)
        with tracers.attached("utrace: tracing", UTRACE, "-p", target.pid, "-F", "leaf") as tracer:
            time.sleep(1.5)
            before = tracers.cpu_seconds(tracer.pid)
            time.sleep(seconds)
            share = (tracers.cpu_seconds(tracer.pid) - before) / seconds
            status = Path(f"/proc/{tracer.pid}/status").read_text()
    megabytes = int(re.findall(r"VmRSS:\s+(\d+)", status)[0]) / 1024
    result = f"{share:.2%} of a core, {megabytes:.0f} MB"
    return Row(
        "Idle target",
        result,
        target="under 0.5%, under 30 MB",
        met=share < 0.005 and megabytes < 30,
    )


def run(quick: bool) -> list[Row]:
    calls = 400 if quick else 8000
    return [
        *call_rows(
            "A leaf that starts with push", "-O0", "leaf", calls, {"bpftrace": 0.8, "floor": 1.25}
        ),
        *call_rows(
            "The same with -fcf-protection",
            "-O0 -fcf-protection",
            "leaf",
            calls // 4,
            {"bpftrace": 0.2},
        ),
        *call_rows("A non-leaf whose callers are known", "-O0", "known", calls, {}),
        *call_rows("A non-leaf whose `ret` is stepped", "-O0", "caller", calls // 4, {}),
        flat_out_row(1 if quick else 30),
        idle_row(1 if quick else 5),
    ]
