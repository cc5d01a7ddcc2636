"""The overhead budget, judged by what is in the target's memory and by exact counts."""

import re
import shutil
import signal
import time

import pytest
from harness import build, started, tell, tracing, utrace
from processes import code_differences, wait_until, wait_until_idle


def mostly_unprobed(pid, steady):
    """Whether the program has no more than `steady` breakpoints in most of several looks."""
    looks = [time.sleep(0.02) or len(code_differences(pid, "busy")) <= steady for _ in range(10)]
    return sum(looks) >= 8


def wait_for_burst(pid, program):
    looks = []
    wait_until(lambda: looks.append(len(code_differences(pid, program))) or looks[-1] > min(looks))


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


def test_busy_tail_callee_is_dropped_before_anything_is_sampled(one_cpu):
    with started(build("core/busy.cpp")) as target:
        tell(target, "report")
        with tracing("--json", "-p", target.pid, "-F", "shop::jumper") as tracer:
            tell(target, "slow 1")
            tell(target, "start")
            tracer.wait_for_note("too busy to probe")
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

    assert end_of_jumper("*jumper", lambda utrace: utrace.wait_for_note("that jump")) == "tail_call"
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


@pytest.mark.parametrize("may_run_ahead", [True, False])
def test_crowd_of_threads_gets_bursts_only_if_utrace_may_run_ahead_of_it(may_run_ahead):
    prefix = () if may_run_ahead else ("setpriv", "--bounding-set=-sys_nice", "--inh-caps=-all")
    with started(build("core/crowd.c")) as target:
        tell(target)
        options = ("profile", "--json", "-p", target.pid, "-F", "hot", "-F", "rare")
        with tracing(*options, prefix=prefix) as tracer:
            tell(target)
            if may_run_ahead:
                wait_for_burst(target.pid, "crowd")
            else:
                tracer.wait_for_note("not probed at all meanwhile")
            result = tracer.stop()
    assert (result.counts["rare"], result.summary["sampled"]) == (1, ["hot"])
    assert ("not probed at all" in result.stderr) != may_run_ahead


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
            wait_until_idle(tracer.process.pid)  # the calls count only once it has finished
            tell(target, "slow 4")
            result = tracer.stop()
    assert result.counts == {"shop::slow": 7}
    assert result.summary["sampled"] == ["shop::slow"]


@pytest.mark.parametrize("mode", ["fork", "exec"])
def test_no_child_of_a_forking_server_is_missed(mode, tmp_path):
    program = shutil.copy(build("core/forker.c"), tmp_path)
    with started(program, mode) as target:
        tell(target, "1")
        options = ("profile", "--json", "-f", "-p", target.pid, "-F", "work", "--max-overhead=off")
        with tracing(*options) as tracer:
            hooks = len(code_differences(target.pid, "libc"))
            assert tell(target, "500") == "0"
            # The hook on fork goes, which is what lets the server keep its pace.
            wait_until(lambda: len(code_differences(target.pid, "libc")) < hooks)
            result = tracer.stop()
    assert (result.counts, result.summary["sampled"]) == ({"work": 1500}, [])
    assert "missing" not in result.stderr


@pytest.mark.parametrize("has_outsider", [False, True])
def test_what_children_pay_for_inherited_breakpoints_is_kept_in_check(has_outsider, tmp_path):
    program = shutil.copy(build("core/forker.c", "gcc -O2 -g -DCALLS=3000"), tmp_path)
    with started(program) as target, started(program if has_outsider else "cat") as other:
        tell(target, "1"), tell(other, "1")
        with tracing("profile", "--json", "-p", target.pid, "-F", "work") as tracer:
            assert tell(target, "200") == "0"
            assert not code_differences(other.pid)
            result = tracer.stop()
    assert (result.counts, result.summary["sampled"]) == ({}, ["work"])
    # Beside an outsider, a slow child's hits can still be counted while its breakpoints are swept.
    assert has_outsider or "cannot be measured" not in result.stderr


def test_children_that_trap_until_they_are_swept_count_towards_the_budget(tmp_path):
    program = shutil.copy(build("core/forker.c", "gcc -O2 -g -DCALLS=300000"), tmp_path)
    with started(program) as target:
        tell(target, "1")
        with tracing("profile", "--json", "-p", target.pid, "-F", "work") as tracer:
            assert tell(target, "40") == "0"
            assert tracer.stop().summary["sampled"] == ["work"]


def test_process_that_starts_the_same_program_later_is_soon_free_of_probes(tmp_path):
    program = shutil.copy(build("core/forker.c"), tmp_path)
    with started(program) as target:
        tell(target, "1")
        options = ("profile", "--json", "-f", "-p", target.pid, "-F", "work", "--max-overhead=off")
        with tracing(*options) as tracer:
            tell(target, "100")
            with started(program) as outsider:
                assert tell(outsider, "1") == "0"
                wait_until(lambda: not code_differences(outsider.pid))
            tell(target, "5")
            assert tracer.stop().counts == {"work": 315}


def test_more_probes_than_a_page_of_actions_are_all_counted(tmp_path):
    count = 20_000
    step = ".type {0},@function; {0}: nop; nop; ret; .size {0},.-{0};"
    steps = "".join(step.format(f"step_{number}") for number in range(count))
    calls = f"void step_0(), step_{count - 1}(); int main() {{ step_0(); step_{count - 1}(); }}"
    (tmp_path / "steps.c").write_text(f'asm(".text;{steps}"); {calls}')
    program = build(tmp_path / "steps.c")
    result = utrace("profile", "--json", "-F", "step_*", "--exit-probes", "ret", "--", program)
    assert int(re.search(r"(\d+) probes", result.stderr)[1]) >= 2 * count
    assert result.counts == {"step_0": 1, f"step_{count - 1}": 1}
