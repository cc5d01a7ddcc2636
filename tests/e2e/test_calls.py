"""Exact counts, nesting and values from a running program."""

import collections

import pytest
from harness import build, started, tell, tracing, utrace

EXACT = ("--max-overhead", "off")
CPP_BUILDS = [
    f"{compiler} -g {flags}"
    for compiler in ("g++", "clang++")
    for flags in ("-O0", "-O2", "-O2 -fcf-protection")
] + ["g++ -g -O2 -fstack-protector-all -no-pie", "g++ -g -O2 -static"]


def trace_one_round(program, *arguments, given=()):
    with started(program, *given) as target:
        untraced = tell(target)
        with tracing("-p", target.pid, "--json", *EXACT, *arguments) as tracer:
            assert tell(target) == untraced
            result = tracer.stop()
        assert tell(target) == untraced
    assert result.summary["lost_events"] == 0
    return result


def trees_by_thread(result):
    """Each thread's calls in order of entry, as (depth, name, value or end)."""
    calls = {call["id"]: call for call in result.calls()}
    threads = collections.defaultdict(list)
    for _, call in sorted(calls.items()):
        if call["depth"] > 0:
            parent = calls[call["parent_id"]]
            assert (parent["depth"], parent["tid"]) == (call["depth"] - 1, call["tid"])
            assert parent["start_ns"] <= call["start_ns"]
            end_ns = call["start_ns"] + call["duration_ns"]
            assert end_ns <= parent["start_ns"] + parent["duration_ns"]
        outcome = call.get("ret") if call["end"] == "return" else call["end"]
        threads[call["tid"]].append((call["depth"], call["name"], outcome))
    return list(threads.values())


def cpp_order(item):
    check = -2 * item if item % 10 == 9 else item
    kind = [11, 5, 9, 40, 14, -1][item % 6]
    inside = [
        (1, "shop::price", 3 * item),
        (1, "shop::check", check),
        *([(2, "shop::refuse", -item)] if item % 10 == 9 else []),
        (1, "shop::kind", kind),
        (1, "shop::drain", 0),
        (1, "shop::forward", 2 * item + 1000),
        (1, "shop::forward_to_price", 3 * item + 3),
        (2, "shop::price", 3 * item + 3),
    ]
    return [(0, "shop::order", sum(value for depth, _, value in inside if depth == 1)), *inside]


CPP_THREAD = [call for item in range(30) for call in cpp_order(item)]


@pytest.mark.parametrize("compiler", CPP_BUILDS)
def test_cpp_calls_on_threads_started_later(compiler):
    result = trace_one_round(build("core/calls.cpp", compiler), "-F", "shop::*")
    assert trees_by_thread(result) == [CPP_THREAD] * 4


@pytest.mark.parametrize("mode", ["sites", "inside", "ret", "uretprobe"])
def test_every_kind_of_exit_probe_gives_the_same_calls(mode):
    program = build("core/calls.cpp", "g++ -g -O2")
    result = trace_one_round(program, "-F", "shop::*", "--exit-probes", mode)
    assert trees_by_thread(result) == [CPP_THREAD] * 4
    assert ("warning" in result.stderr) == (mode == "uretprobe")


@pytest.mark.parametrize("option", ["--links=perf", "--rings=4"])
def test_other_links_and_several_rings_give_the_same_calls(option):
    program = build("core/calls.cpp", "g++ -g -O2")
    result = trace_one_round(program, "-F", "shop::*", option)
    assert trees_by_thread(result) == [CPP_THREAD] * 4


@pytest.mark.parametrize("compiler", ["rustc -g", "rustc -g -O"])
def test_rust_calls_and_panics(compiler):
    expected = []
    for item in range(30):
        panics = item % 10 == 9
        expected += [
            (0, "shop::order", "unwound" if panics else 2 * item - 5000),
            (1, "shop::price", 3 * item),
            (1, "shop::check", "unwound" if panics else -item - 5000),
        ]
    result = trace_one_round(build("core/shop.rs", compiler), "-F", "shop::*", "-N", "shop::main*")
    assert trees_by_thread(result) == [expected] * 4


def test_command_is_traced_from_its_start_and_its_status_passed_on():
    program = build("core/stacks.cpp")
    result = utrace("--json", "-F", "_start", "-F", "main", "--", program, "backtrace", status=7)
    assert [(call["name"], call["end"]) for call in result.calls()] == [
        ("main", "return"),
        ("_start", "open"),
    ]
    assert result.calls("main")[0]["ret"] == 7


def test_launcher_is_let_through_to_the_program():
    program = build("core/service.c")
    result = utrace("--json", "-F", "work", "--", "env", "A=1", "nice", program, "once")
    assert [call["ret"] for call in result.calls()] == [7]


@pytest.mark.parametrize("flags", ["", "-ldflags=-s", "-buildmode=pie"])
@pytest.mark.parametrize("rings", [1, 3])
def test_go_calls_are_matched_per_goroutine(flags, rings):
    program = build("core/goroutines.go", f"go build {flags}")
    patterns = [
        word for name in ("descend", "wide", "fail", "rescue") for word in ("-F", f"main.{name}")
    ]
    result = trace_one_round(program, *patterns, "--rings", rings)
    goroutines = collections.defaultdict(list)
    for call in sorted(result.calls(), key=lambda call: call["id"]):
        outcome = int(call["ret_raw"], 16) if call["end"] == "return" else call["end"]
        goroutines[call["goroutine"]].append((call["depth"], call["name"], outcome))
    assert sorted(goroutines.values()) == [
        *[[(depth, "main.descend", 1000 - depth) for depth in range(1000)]] * 20,
        [(0, "main.fail", "unwound")],
        [(0, "main.rescue", 9), (1, "main.fail", "unwound")],
        [(0, "main.wide", 77)],
    ]


def test_go_survives_probes_on_its_whole_runtime():
    result = trace_one_round(build("core/goroutines.go"), "-F", "*", "-m", "64m", given=[20])
    assert len(result.calls("main.descend")) == 400
    assert len(result.calls("time.Sleep")) == 21


def test_go_refuses_uretprobes():
    program = build("core/goroutines.go")
    result = utrace("--exit-probes", "uretprobe", "--", program, status=1)
    assert "is a Go program" in result.stderr
