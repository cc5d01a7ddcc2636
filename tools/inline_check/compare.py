#!/usr/bin/env python3
"""Builds generated programs with and without inlining, and compares utrace's counts.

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


@dataclass
class Outcome:
    # Of the copies that hold a call: by why they are not exact, or by "exact".
    copies: collections.Counter[str] = field(default_factory=collections.Counter)
    exact_counts: int = 0  # of inlined functions, compared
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


def count_copies(matches: list[dict[str, Any]]) -> collections.Counter[str]:
    copies = [copy for match in matches for copy in match["copies"] if copy["has_call"]]
    return collections.Counter(copy["reason"] or "exact" for copy in copies)


def compare(compiler: str, seed: int, folder: Path, outcome: Outcome) -> None:
    language, plain, optimised = COMPILERS[compiler]
    source = folder / f"{compiler}-{seed}" / f"generated{language.suffix}"
    source.parent.mkdir(parents=True, exist_ok=True)
    source.write_text(program(seed, language))
    pattern = ("-F", f"{language.prefix}f_*")
    results = []
    for name, command in (("plain", plain), ("inlined", optimised)):
        built = source.parent / name
        subprocess.run([*command.split(), "-o", built, source], check=True)
        results.append(utrace("function", "profile", "--json", *pattern, "--", built))
    (plain_rows, expected_output), (rows, output) = results
    if output != expected_output:
        outcome.wrong.append(f"{source}: printed {output}, not {expected_output}")

    truth = {row["name"]: row["count"] for row in plain_rows}
    counts: collections.Counter[str] = collections.Counter()
    for row in rows:
        counts[row["name"]] += row["count"]
    matches, _ = utrace("match", "list", "--json", *pattern, source.parent / "inlined")
    outcome.copies += count_copies(matches)
    marked = {match["name"] for match in matches if match["undercounted"] or match["reason"]}
    for name in sorted({match["name"] for match in matches if match["copies"]} - marked):
        outcome.exact_counts += 1
        if counts[name] != truth.get(name, 0):
            outcome.wrong.append(
                f"{source}: {name} ran {truth.get(name, 0)} times, not {counts[name]}"
            )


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
        print(f"{len(outcome.wrong)} of {outcome.exact_counts} exact counts wrong")
        for reason, count in outcome.copies.most_common():
            print(f"  {count:5} {reason}")
        for line in outcome.wrong:
            print(f"  WRONG {line}")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
