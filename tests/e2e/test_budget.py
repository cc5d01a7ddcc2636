"""The overhead budget, judged by what is in the target's memory and by exact counts."""

import signal
import time

from harness import build, started, tell, tracing
from processes import code_differences, wait_until


def mostly_unprobed(pid, steady):
    """Whether the program has no more than `steady` breakpoints in most of several looks."""
    looks = [time.sleep(0.02) or len(code_differences(pid, "busy")) <= steady for _ in range(10)]
    return sum(looks) >= 8


def test_hot_functions_are_sampled_and_the_rest_stay_exact():
    with started(build("core/busy.cpp")) as target:
        tell(target, "report")
        with tracing(
            "profile", "--json", "-p", target.pid, "-F", "shop::*", "-N", "shop::jumper"
        ) as tracer:
            probed = code_differences(target.pid, "busy")
            tell(target, "start")
            for _ in range(60):
                tell(target, "slow 10")
                time.sleep(0.02)
            tracer.wait_for_note("over the overhead budget")
            wait_until(lambda: mostly_unprobed(target.pid, 1))
            assert tell(target, "stop").split()[1] == "0"
            # Once cool, they are given back.
            wait_until(
                lambda: all(
                    time.sleep(0.02) or code_differences(target.pid, "busy") == probed
                    for _ in range(5)
                )
            )
            result = tracer.stop()
    rows = {row["name"]: row for row in result.of_type("function")}
    assert (rows["shop::slow"]["count"], rows["shop::slow"]["sampled"]) == (600, False)
    assert rows["shop::hot"]["sampled"] and rows["shop::risky"]["sampled"]
    assert sorted(result.summary["sampled"]) == ["shop::hot", "shop::risky"]


def test_busy_tail_callee_is_dropped_before_anything_is_sampled():
    with started(build("core/busy.cpp")) as target:
        tell(target, "report")
        with tracing("--json", "-p", target.pid, "-F", "shop::jumper") as tracer:
            tell(target, "slow 1")
            tell(target, "start")
            tracer.wait_for_note("tail callees")
            wait_until(lambda: mostly_unprobed(target.pid, 1))
            tell(target, "slow 1")
            result = tracer.stop()
    assert [call["end"] for call in result.calls()] == ["return", "tail_call"]
    assert result.summary["sampled"] == []


def test_command_keeps_a_busy_tail_callee_only_for_a_function_that_is_named():
    def end_of_jumper(pattern, is_ready):
        with tracing("--json", "-F", pattern, "--", build("core/busy.cpp")) as tracer:
            print("start", file=tracer.process.stdin, flush=True)
            is_ready(tracer)
            print("stop slow 1", file=tracer.process.stdin)
            tracer.process.stdin.close()
            (call,) = tracer.wait().calls()
        return call["end"]

    assert end_of_jumper("*jumper", lambda utrace: utrace.wait_for_note("tail call")) == "tail_call"
    assert end_of_jumper("shop::jumper", lambda utrace: time.sleep(1)) == "return"


def test_budget_holds_while_the_output_is_blocked():
    with started(build("core/busy.cpp")) as target:
        tell(target, "report")
        with tracing("--json", "-p", target.pid, "-F", "shop::hot", read_output=False) as tracer:
            tell(target, "start")
            wait_until(lambda: mostly_unprobed(target.pid, 0))
            result = tracer.stop()
    assert result.summary["sampled"] == ["shop::hot"]
    assert {call["end"] for call in result.calls()} <= {"return", "lost", "open"}


def test_suspended_utrace_takes_its_probes_out_and_puts_them_back():
    with started(build("core/busy.cpp")) as target:
        tell(target, "report")
        with tracing("profile", "--json", "-p", target.pid, "-F", "shop::slow") as tracer:
            probed = code_differences(target.pid)
            tell(target, "slow 3")
            tracer.process.send_signal(signal.SIGSTOP)
            wait_until(lambda: not code_differences(target.pid))
            tell(target, "slow 100")
            tracer.process.send_signal(signal.SIGCONT)
            tracer.wait_for_note("was suspended")
            wait_until(lambda: code_differences(target.pid) == probed)
            tell(target, "slow 4")
            result = tracer.stop()
    assert result.counts == {"shop::slow": 7}
    assert result.summary["sampled"] == ["shop::slow"]
