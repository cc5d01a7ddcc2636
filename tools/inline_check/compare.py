#!/usr/bin/env python3
"""Builds generated programs with and without inlining, and compares utrace's counts.

A compiler may delete a call that has no effect, and leave no trace of it. A count that lacks only
such calls is reported apart from the wrong ones.

Usage: compare.py FOLDER [FIRST_SEED [LAST_SEED]]. Needs the privileges to trace.
"""

import collections
import json
import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from programs import CPP, RUST, program

UTRACE = os.environ.get("UTRACE", str(Path(__file__).resolve().parents[2] / "build" / "utrace"))
RUSTC = "rustc --edition=2021 -g -C overflow-checks=off"
# A language, and the commands that build it without inlining and with it.
COMPILERS = {
    "g++": (CPP, "g++ -O0 -g", "g++ -O2 -g"),
    "clang++": (CPP, "clang++ -O0 -g", "clang++ -O2 -g"),
    "rustc": (RUST, RUSTC, f"{RUSTC} -C opt-level=3"),
}
EFFECTS = ("tick", "probe")

Counts = collections.Counter[str]


@dataclass
class Outcome:
    # Of the copies that hold a call: by why they are not exact, or by "exact".
    copies: Counts = field(default_factory=collections.Counter)
    exact_counts: int = 0  # of inlined functions, compared
    without_idle_calls: int = 0
    wrong: list[str] = field(default_factory=list)

    @property
    def rate(self) -> float:
        return self.copies["exact"] / self.copies.total()


def utrace(kind: str, *arguments: str | Path) -> tuple[list[dict[str, Any]], str]:
    """The JSON lines of one type, and what a started command printed."""
    done = subprocess.run([UTRACE, *arguments], check=True, capture_output=True, text=True)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    printed = [line for line in done.stderr.splitlines() if not line.startswith("utrace: ")]
    return [line for line in lines if line["type"] == kind], "\n".join(printed)


def count_copies(matches: list[dict[str, Any]]) -> Counts:
    copies = [copy for match in matches for copy in match["copies"] if copy["has_call"]]
    return collections.Counter(copy["reason"] or "exact" for copy in copies)


def true_counts(calls: list[dict[str, Any]]) -> tuple[Counts, Counts]:
    """Each function's calls, and those of them that had an effect. Callees come first."""
    with_effect = set()
    for call in calls:
        if call["id"] in with_effect or call["name"].endswith(EFFECTS):
            with_effect |= {call["id"], call["parent_id"]}
    effective = [call["name"] for call in calls if call["id"] in with_effect]
    return collections.Counter(call["name"] for call in calls), collections.Counter(effective)


def compare(compiler: str, seed: int, folder: Path, outcome: Outcome) -> None:
    language, plain, optimised = COMPILERS[compiler]
    source = folder / f"{compiler}-{seed}" / f"generated{language.suffix}"
    source.parent.mkdir(parents=True, exist_ok=True)
    source.write_text(program(seed, language))
    reference, inlined = source.parent / "plain", source.parent / "inlined"
    for built, command in ((reference, plain), (inlined, optimised)):
        subprocess.run([*command.split(), "-o", built, source], check=True)
    pattern = ("-F", f"{language.prefix}f_*")
    effects = [f"--function={language.prefix}{name}" for name in EFFECTS]
    calls, expected = utrace("call", "--json", "-m", "32m", *pattern, *effects, "--", reference)
    rows, printed = utrace("function", "profile", "--json", *pattern, "--", inlined)
    if printed != expected:
        outcome.wrong.append(f"{source}: printed {printed}, not {expected}")

    truth, effective = true_counts(calls)
    counts: Counts = collections.Counter()
    for row in rows:
        counts[row["name"]] += row["count"]
    matches, _ = utrace("match", "list", "--json", *pattern, inlined)
    outcome.copies += count_copies(matches)
    marked = {match["name"] for match in matches if match["undercounted"] or match["reason"]}
    for name in sorted({match["name"] for match in matches if match["copies"]} - marked):
        outcome.exact_counts += 1
        if not effective[name] <= counts[name] <= truth[name]:
            outcome.wrong.append(f"{source}: {name} ran {truth[name]} times, not {counts[name]}")
        elif counts[name] < truth[name]:
            outcome.without_idle_calls += 1


def check(compiler: str, seeds: range, folder: Path) -> Outcome:
    outcome = Outcome()
    for seed in seeds:
        compare(compiler, seed, folder, outcome)
    return outcome


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    seeds = [int(word) for word in sys.argv[2:]] or [1]
    wrong = 0
    for compiler in COMPILERS:
        outcome = check(compiler, range(seeds[0], seeds[-1] + 1), Path(sys.argv[1]))
        wrong += len(outcome.wrong)
        print(f"{compiler}: {outcome.rate:.0%} of copies exact;", end=" ")
        print(f"{len(outcome.wrong)} of {outcome.exact_counts} exact counts wrong;", end=" ")
        print(f"{outcome.without_idle_calls} lack calls that had no effect")
        for reason, count in outcome.copies.most_common():
            print(f"  {count:5} {reason}")
        for line in outcome.wrong:
            print(f"  WRONG {line}")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
