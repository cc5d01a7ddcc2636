"""What capturing values adds to a traced call."""

import statistics

from common import PROGRAMS, UTRACE, Row, Word, build, output_of

MOST_ADDED = 1.25
FUNCTIONS = {
    "add": "three integer arguments and an integer result",
    "pay": "a string argument and a structure with a string as the result",
}


def call_ns(function: str, calls: int, *options: Word) -> float:
    program = build(PROGRAMS / "valued.c", "gcc -O2 -g")
    tracer: list[Word] = [UTRACE, "profile", "-o", "/dev/null", "-m", "256m", "-F", function]
    return float(output_of(*tracer, *options, "--", program, function, calls))


def run(quick: bool) -> list[Row]:
    rounds, calls = (1, 20_000) if quick else (7, 200_000)
    rows = []
    for function, values in FUNCTIONS.items():
        nothing = ["--ret-type", f"{function}=void"]
        pairs = [
            (call_ns(function, calls, "-A"), call_ns(function, calls, *nothing))
            for _ in range(rounds)
        ]
        valued = statistics.median(pair[0] for pair in pairs)
        plain = statistics.median(pair[1] for pair in pairs)
        rows.append(
            Row(
                f"A traced call with {values}",
                f"{valued:.0f} ns",
                f"{plain:.0f} ns without values",
                f"{valued / plain:.2f}",
                f"at most {MOST_ADDED}",
                valued / plain <= MOST_ADDED,
            )
        )
    return rows
