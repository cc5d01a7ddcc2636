"""Each cheaper way to see a return must give the calls and values that probes on `ret` give."""

import collections
import contextlib
import signal
import subprocess

import pytest
from harness import build, run, started, tell, tracing, utrace
from listing import matches
from redis_server import redis_server
from tokio_shop import shop

ROUTES = ["inside", "sites", "auto"]


@contextlib.contextmanager
def watched_each_way(target, *selection, routes=ROUTES):
    """Several utraces watch the very same run. Gives their results by route, once it ends."""
    options = ("--json", "-p", target.pid, "-m", "64m", "--max-overhead", "off", *selection)
    results = {}
    target.send_signal(signal.SIGSTOP)
    with contextlib.ExitStack() as stack:
        tracers = {
            route: stack.enter_context(tracing(*options, "--exit-probes", route))
            for route in ("ret", *routes)
        }
        target.send_signal(signal.SIGCONT)
        yield results
        results.update((route, tracer.wait()) for route, tracer in tracers.items())


def threads_of(result):
    assert result.summary["lost_events"] == 0
    threads = collections.defaultdict(list)
    for call in sorted(result.calls(), key=lambda call: call["id"]):
        threads[call["tid"]].append(call)
    return threads


def assert_all_agree(results, least_calls, value_of=lambda call: call.get("ret")):
    def facts(call):
        fields = ("name", "depth", "end", "call_site", "ret_raw", "variant", "args")
        return (*map(call.get, fields), value_of(call))

    expected = threads_of(results.pop("ret"))
    assert sum(map(len, expected.values())) >= least_calls
    for route, result in results.items():
        threads = threads_of(result)
        assert threads.keys() == expected.keys()
        for tid, calls in threads.items():
            for call, plain in zip(calls, expected[tid], strict=True):
                assert facts(call) == facts(plain), route


def roles(program_or_pid, *options):
    """The kinds of exit probe of each function."""
    return {
        match["name"]: {probe["role"] for probe in match["probes"][1:]}
        for match in matches(program_or_pid, "--inlined", "off", *options)
    }


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -O2 -g",
        "clang -O2 -g",
        "gcc -O2 -g -no-pie -fno-pic",
        "gcc -O2 -g -Wl,-z,pack-relative-relocs",
        "gcc -O2 -g -fPIC -fno-plt -Wl,--no-relax",
    ],
)
def test_exits_move_into_the_callers_only_where_all_are_known(compiler):
    program = build("core/callers.c", compiler)
    in_callers = {name for name, kinds in roles(program).items() if kinds == {"after_call"}}
    assert {"known", "tail_called", "tail_caller"} <= in_callers
    assert not {"in_table", "passed_on", "main"} & in_callers
    with started(program) as target:
        tell(target)
        with watched_each_way(target, "-A") as results:
            target.communicate("go\n" * 3)
    assert [call["ret"] for call in results["auto"].calls("known")][:3] == [5, 5, 11]
    assert_all_agree(results, 70)


def test_no_exit_goes_into_a_caller_that_is_left_out():
    program = build("core/callers.c")
    assert roles(program, "-F", "known", "-N", "show")["known"] == {"after_call"}
    assert roles(program, "-F", "known", "-N", "round_*")["known"] == {"exit"}


def test_data_after_a_call_gets_no_breakpoint():
    result = utrace("-F", "take", "--", build("core/data_after_call.c"))
    assert "took 53525150" in result.stdout and "take()" in result.stdout


def test_throws_are_not_taken_for_returns_where_their_landings_go_unseen():
    program = build("core/throws.cpp")
    assert roles(program)["throw_caught"] == {"after_call"}
    with started(program) as target:
        tell(target, "1")
        with tracing("--json", "-p", target.pid, "-F", "*_caught", "-F", "*_ignored") as tracer:
            print(200000, file=target.stdin, flush=True)
            tracer.wait_for_note("exceptions, longjmp and fiber switches come too often")
            target.stdout.readline()
            tell(target, "0")
            result = tracer.stop()
    for name in ("throw_caught", "throw_ignored"):
        ends = [(call["depth"], call["end"], call.get("ret")) for call in result.calls(name)]
        assert ends[-4:] == [(0, "unwound", None)] * 3 + [(0, "return", 103)], name


def test_exported_function_counts_as_known_only_in_a_running_program():
    program = build("core/callers.c", "gcc -O2 -g -rdynamic")
    assert roles(program)["exported"] == {"exit"}
    with started(program) as target:
        tell(target)
        assert roles(f"-p{target.pid}")["exported"] == {"after_call"}


def test_caller_that_no_file_shows_costs_its_first_durations_and_no_count():
    with started(build("core/callers.c", "gcc -O2 -g -rdynamic")) as target:
        tell(target)
        with tracing("--json", "-p", target.pid, "-F", "exported") as tracer:
            assert tell(target, "lookup").endswith(" 9")
            tracer.wait_for_note("exported was called from code that utrace did not know of")
            assert tell(target, "lookup").endswith(" 11")
            calls = tracer.stop().calls()
    assert [(call["end"], call.get("ret")) for call in calls] == [
        ("return", 9),
        ("lost", None),
        ("return", 11),
        ("return", 11),
    ]


def test_routes_agree_on_redis_and_its_libc(tmp_path):
    selection = ("-F", "*", "--module", "*redis*", "--module", "libc.so*", "--inlined", "off")
    with redis_server(tmp_path) as (redis, socket):
        kinds = roles(f"-p{redis.pid}", "-F", "*")
        assert sum(roles == {"after_call"} for roles in kinds.values()) > 300
        with watched_each_way(redis, *selection, routes=["auto"]) as results:
            run("redis-benchmark", "-s", socket, "-n", 20, "-c", 2)
            run("redis-cli", "-s", socket, "shutdown")
    assert not [call for call in results["auto"].calls() if call["end"] in ("unwound", "lost")]
    assert_all_agree(results, 50000)


def test_routes_agree_on_tokio_with_its_values_and_inlined_copies():
    with started(shop("release"), 60, stdout=subprocess.DEVNULL) as service:
        with watched_each_way(service, "-F", "shop::*", "-F", "tokio::*") as results:
            service.wait()

    def private_value(call):
        """The runtime's structures point to what other threads change meanwhile."""
        value = call.get("ret")
        return None if "tokio" in call["name"] and isinstance(value, str) else value

    assert_all_agree(results, 2000, private_value)
