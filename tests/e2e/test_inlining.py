"""Functions that the compiler inlined: as callers, and with probes of their own."""

import collections
import re
import sys

import pytest
from harness import MACHINE, ROOT, build, run, utrace
from listing import matches
from test_real_programs import instruction_offsets
from tokio_shop import REQUESTS, line_of, shop

COMPILERS = pytest.mark.parametrize("compiler", ["g++", "clang++"])


def orders(compiler="g++", debug="-g"):
    return build("inlining/orders.cpp", f"{compiler} -O2 {debug}")


def graph_of(text):
    """The lines of a trace or a stack, less the columns before the function."""
    return [line.split("| ", 1)[1] for line in text.splitlines() if "| " in line]


@COMPILERS
def test_a_call_shows_under_the_inlined_functions_that_made_it(compiler, tmp_path):
    probes = ("--inlined", "off", "-F", "shop::log", "--", orders(compiler))
    recording = tmp_path / "orders.utrace"
    utrace("record", "-o", recording, *probes)
    for source in (probes, ("-i", recording)):
        trace = utrace(*source).stdout
        assert graph_of(trace)[:5] == [
            "shop::price() { /* inlined, not timed */",
            "  shop::reload() { /* inlined, not timed */",
            "    shop::log();",
            "  } /* shop::reload */",
            "} /* shop::price */",
        ]
        assert all(line.lstrip()[0] == "[" for line in trace.splitlines() if "shop::price" in line)
    graph = utrace("graph", "-i", recording).stdout
    assert re.search(r"^ +- +- +- +- +shop::reload \[not timed\]$", graph, re.M)
    first = utrace("--json", "-i", recording).calls()[0]
    callers = [(caller["name"], caller["line"]) for caller in first["inlined_callers"]]
    assert (callers, first["depth"]) == ([("shop::price", 27), ("shop::reload", 23)], 0)
    assert list(utrace("profile", "--json", "-i", recording).counts) == ["shop::log"]


def test_stacks_name_the_inlined_callers_of_a_blocked_call(tmp_path):
    recording = tmp_path / "orders.utrace"
    utrace("record", "-o", recording, "--module", "libc.so*", "-F", "usleep", "--", orders())
    (sleep,) = utrace("--json", "-i", recording).calls("usleep")
    stack = utrace("stacks", "-i", recording, "--at", f"{sleep['start_ns'] + 1}ns").stdout
    names = [line.split("(")[0] for line in graph_of(stack)]
    assert names == ["shop::price", "  shop::reload", "    usleep"]


@COMPILERS
def test_copies_are_counted_timed_and_nested(compiler, tmp_path):
    recording = tmp_path / "orders.utrace"
    untraced = run(orders(compiler)).stdout
    assert utrace("record", "-A", "-o", recording, "--", orders(compiler)).stdout == untraced
    trace = utrace("--json", "-A", "-i", recording)
    by_id = {call["id"]: call for call in trace.calls()}
    reloads = trace.calls("shop::reload")
    assert [call["args"] for call in reloads] == [{"order": order} for order in range(1, 11)]
    assert reloads[6]["duration_ns"] >= 30_000_000
    for call in reloads:
        assert call["inlined"] and call["end"] == "return"
        assert "ret" not in call and "ret_raw" not in call
        assert by_id[call["parent_id"]]["name"] == "shop::price"

    ends = ["return"] * 4 + ["unwound"]
    assert [call["end"] for call in trace.calls("shop::charge")] == ends * 2
    assert trace.calls("shop::charge")[4]["error_text"] == "std::runtime_error: declined"
    assert [call["end"] for call in trace.calls("shop::retry")] == ["return"] * 10
    assert [call["inlined"] for call in trace.calls("shop::audit")] == [True, False] * 10
    (audit,) = utrace("profile", "--json", "-i", recording).of_type("function", "shop::audit")
    assert (audit["count"], audit["undercounted"]) == (20, False)


def test_which_copies_a_pattern_takes():
    def rows(*options):
        profile = utrace("profile", "--json", *options, "--", orders())
        return {row["name"]: row for row in profile.of_type("function")}, profile.summary

    automatic, summary = rows("-F", "shop::*")
    assert "shop::price" in automatic and "shop::tax" not in automatic
    (skipped,) = summary["skipped"]
    assert skipped["name"] == "shop::tax" and "--inlined all" in skipped["reason"]
    for options in (("-F", "shop::tax"), ("-F", "shop::*", "--inlined", "all")):
        tax = rows(*options)[0]["shop::tax"]
        assert (tax["count"], tax["undercounted"], tax["approximate"]) == (10, True, True)
    off, _ = rows("-F", "shop::*", "--inlined", "off")
    assert sorted(off) == ["shop::audit", "shop::check", "shop::log", "shop::serve"]
    assert (off["shop::audit"]["count"], off["shop::audit"]["undercounted"]) == (10, True)


def test_list_shows_each_copy_with_its_host():
    lines = utrace("list", orders(), "-F", "shop::audit", "-F", "shop::ta*").stdout.splitlines()
    assert [line[17:] for line in lines[1:]] == [
        "shop::audit(long)",
        "  inlined in shop::serve at orders.cpp:55: exact",
        "shop::tax(long)  cannot be probed: inlined everywhere, with no call or loop; "
        "name it exactly, or add --inlined all",
        "  inlined in shop::serve at orders.cpp:28: skipped; it has no call or loop",
    ]


@pytest.mark.parametrize("compiler, debug", [("g++", "-g1"), ("clang++", "-gline-tables-only")])
def test_line_tables_alone_give_names_and_counts(compiler, debug):
    counts = utrace("profile", "--json", "--", orders(compiler, debug)).counts
    unqualified = collections.Counter()
    for name, count in counts.items():
        unqualified[name.split("::")[-1]] += count
    assert [unqualified[name] for name in ("price", "reload", "audit")] == [10, 10, 20]


def test_no_count_shown_as_exact_differs_from_a_build_without_inlining(tmp_path):
    report = run(sys.executable, ROOT / "tools/inline_check/compare.py", tmp_path, 1, 2).stdout
    compared = re.findall(r"; 0 of (\d+) exact counts wrong", report)
    assert len(compared) == 3 and min(map(int, compared)) >= 10, report


def test_guide_finds_the_blocking_function_and_its_callers():
    trace = utrace("--json", "-F", "shop::*", "-t", "20ms", "--", shop("release"), 60)
    by_id = {call["id"]: call for call in trace.calls()}
    (call,) = trace.calls("shop::pricing::reload_tax_table")
    path = []
    while call := by_id.get(call["parent_id"]):
        path.append(call["name"].removeprefix("shop::"))
    assert path == ["pricing::tax_percent", "pricing::total", "checkout", "handle"]


def test_guide_finds_the_slow_await():
    trace = utrace("--async", "-t", "100ms", "--", shop("release"), 60).stdout
    line = line_of("stock.rs", "from_millis(200)")
    assert re.search(rf"shop::stock::ask_warehouse\(\).* at src/stock.rs:{line} ", trace)


def test_guide_counts_the_failing_function_and_reads_its_error():
    options = ("--async", "--json", "--by", "ret", "-F", "shop::pay::charge", "-F", "shop::handle")
    rows = utrace("profile", *options, "--", shop("release"), REQUESTS).of_type("function")
    assert sum(row["count"] for row in rows if row["name"] == "shop::pay::charge") == REQUESTS
    answers = {row.get("ret"): row["count"] for row in rows if row["name"] == "shop::handle"}
    assert answers == {200: 285, 402: 15}


def test_tokio_is_unharmed_with_every_copy_probed():
    everything = ("-F", "*", "--inlined", "all")
    mnemonics = instruction_offsets(shop("release"))
    copies = [copy for match in matches(shop("release"), *everything) for copy in match["copies"]]
    sites = {site for copy in copies for site in copy["sites"]}
    assert len(sites) > 10_000
    unsafe = "v|lock|notrack|syscall|ud2|int3|cs|ds" if MACHINE == "x86_64" else "ldx|stx|svc|brk"
    for site in sites:
        assert not re.match(unsafe, mnemonics[site]), hex(site)
    traced = utrace("profile", "--json", *everything, "--", shop("release"), 20)
    assert run(shop("release"), 20).stdout in traced.stderr
    assert traced.counts["shop::pricing::tax_percent"] == 20
    assert traced.summary["unwound"] == 0
