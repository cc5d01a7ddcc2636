#!/usr/bin/env python3
"""Attaches to a busy, throwing target again and again, and checks that nothing is left behind."""

import argparse
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
UTRACE = os.environ.get("UTRACE", str(ROOT / "build" / "utrace"))
MODES = (["--max-overhead", "off"], ["--max-overhead", "1%"], ["--exit-probes", "sites"], ["-A"])
MOST_GROWTH_KB = 1024


def code_of(pid: int) -> dict[str, bytes]:
    code = {}
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for start, end in re.findall(
            r"(\w+)-(\w+) r-xp .* /", Path(f"/proc/{pid}/maps").read_text()
        ):
            memory.seek(int(start, 16))
            code[start] = memory.read(int(end, 16) - int(start, 16))
    return code


def bpf_objects() -> int:
    listings = (
        subprocess.check_output(["bpftool", "-j", kind]) for kind in ("prog", "map", "link")
    )
    return sum(len(json.loads(listing)) for listing in listings)


def private_kb(pid: int) -> int:
    return int(re.findall(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def cycle(pid: int, dice: random.Random, ending: signal.Signals) -> None:
    command = [UTRACE, "profile", "-p", str(pid), "-F", "shop::*", *dice.choice(MODES)]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as utrace:
        # A kill can come at any moment, also in the middle of the attach.
        if ending == signal.SIGINT or dice.random() < 0.5:
            next(line for line in utrace.stderr or () if "tracing" in line)
        time.sleep(dice.uniform(0, 0.01 if ending == signal.SIGINT else 0.15))
        utrace.send_signal(ending)
        notes = utrace.communicate()[1]
    if ending == signal.SIGINT and utrace.returncode != 0:
        sys.exit(f"utrace ended with status {utrace.returncode}: {notes}")


def soak(target: "subprocess.Popen[str]", cycles: int, kills: int) -> dict[str, bool]:
    def tell(command: str) -> list[int]:
        assert target.stdin and target.stdout
        print(command, file=target.stdin, flush=True)
        return [int(word) for word in target.stdout.readline().split()]

    dice = random.Random(1)
    tell("start")
    code, objects, descriptors = (
        code_of(target.pid),
        bpf_objects(),
        os.listdir(f"/proc/{target.pid}/fd"),
    )
    cycle(
        target.pid, dice, signal.SIGINT
    )  # the kernel's own page, and copies of the probed ones, stay
    memory_kb = private_kb(target.pid)
    endings = [signal.SIGINT] * cycles + [signal.SIGKILL] * kills
    dice.shuffle(endings)
    for ending in endings:
        cycle(target.pid, dice, ending)
    deadline = time.monotonic() + 10
    while (bpf_objects() > objects or code_of(target.pid) != code) and time.monotonic() < deadline:
        time.sleep(0.1)
    rounds, faults = tell("report")
    return {
        f"the target got all of {rounds:,} results right": rounds > 0 and faults == 0,
        "its code is restored": code_of(target.pid) == code,
        "its descriptors are the same": os.listdir(f"/proc/{target.pid}/fd") == descriptors,
        "its memory has not grown": private_kb(target.pid) - memory_kb < MOST_GROWTH_KB,
        "no BPF program, map or link is left": bpf_objects() <= objects,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cycles", type=int, default=1000, help="clean attaches and detaches")
    parser.add_argument("--kills", type=int, default=100, help="times that utrace gets SIGKILL")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        source, program = ROOT / "tests/programs/core/busy.cpp", f"{folder}/busy"
        subprocess.run(["g++", "-O2", "-g", "-pthread", str(source), "-o", program], check=True)
        with subprocess.Popen(
            [program, "2"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as target:
            checks = soak(target, given.cycles, given.kills)
    for check, passed in checks.items():
        print("ok    " if passed else "FAILED", check)
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
