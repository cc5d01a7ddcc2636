#!/usr/bin/env python3
"""Captures some seconds of a running program's return values, as one JSON document.

    sudo examples/capture_returns.py PID 5 'shop::pay::*'
"""

import argparse
import collections
import json
import os
import subprocess
import sys
from pathlib import Path

UTRACE = os.environ.get("UTRACE", str(Path(__file__).resolve().parents[1] / "build" / "utrace"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pid")
    parser.add_argument("seconds")
    parser.add_argument("pattern")
    given = parser.parse_args()
    command = [UTRACE, "--json", "-p", given.pid, "-d", given.seconds, "-F", given.pattern]

    returns: dict[str, list[object]] = collections.defaultdict(list)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as utrace:
        for record in map(json.loads, utrace.stdout or ()):
            if record["type"] == "call" and record["end"] == "return":
                returns[record["name"]].append(record.get("ret"))  # null where it is unknown
            elif record["type"] == "summary":
                lacks = {key: record[key] for key in ("lost_events", "sampled", "skipped")}
                print(json.dumps({"returns": returns, **lacks}))
    return utrace.returncode


if __name__ == "__main__":
    sys.exit(main())
