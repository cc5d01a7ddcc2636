"""Each view and filter, on a recording of one small program."""

import re

import pytest
from harness import build, started, tell, tracing, utrace

COUNTS = {"handle": 10, "parse": 10, "query": 10, "flush": 1, "wait_for_disk": 1}


@pytest.fixture(scope="module")
def shop():
    return build("views/shop.c")


@pytest.fixture(scope="module")
def recording(shop, tmp_path_factory):
    path = tmp_path_factory.mktemp("views") / "shop.utrace"
    utrace("record", "-o", path, "-N", "main", "-A", "--", shop)
    return path


@pytest.fixture(scope="module")
def view(recording):
    return lambda name, *options: utrace(name, "-i", recording, "--json", *options)


def graph_of(run):
    """The lines of a text trace, less their margins."""
    return [line.split(" | ", 1)[1] for line in run.stdout.splitlines() if " | " in line]


def test_errors_keep_the_path_to_them(recording):
    assert graph_of(utrace("replay", recording, "--errors")) == [
        "handle(order=3) {",
        "  query(order=3) = -5;",
        "} = -1; /* handle */",
    ]


def test_slowest_shows_the_whole_tree(recording):
    assert graph_of(utrace("-i", recording, "-G", "handle", "--slowest", 1)) == [
        "handle(order=7) {",
        "  parse(order=7) = 1;",
        "  query(order=7) = 1;",
        "} = 0; /* handle */",
    ]


@pytest.mark.parametrize(
    "options, counts",
    [
        ([], COUNTS),
        (["-G", "handle", "-g", "parse"], {"handle": 10, "query": 10}),
        (["-F", "handle", "-F", "q*", "-N", "handle"], {"query": 10}),
        (["-D", "1"], {"handle": 10, "flush": 1}),
        (["-t", "290ms", "-g", "flush"], {"handle": 1, "query": 1}),
        (["--errors", "-D", "1"], {"handle": 1}),
        (["-G", "^(parse|query)$", "--count", "3"], {"parse": 2, "query": 1}),
        (["--compensate"], COUNTS),
    ],
)
def test_a_filter_means_the_same_in_every_view(view, options, counts):
    for name, kind in [
        ("trace", "call"),
        ("profile", "function"),
        ("top", "function"),
        ("latency", "histogram"),
        ("graph", "node"),
    ]:
        run = view(name, *options)
        seen = {}
        for line in run.of_type(kind):
            seen[line["name"]] = seen.get(line["name"], 0) + line.get("count", 1)
        assert seen == counts, name
        assert run.lines[0]["type"] == "header"
        assert run.summary["calls"] == sum(counts.values())


def test_thread_and_time_filters(view):
    everything = view("trace")
    flusher = everything.calls("flush")[0]["tid"]
    assert view("profile", "--tid", flusher).counts == {"flush": 1, "wait_for_disk": 1}
    starts = [call["start_ns"] for call in everything.calls("handle")]
    window = view("trace", "--since", f"{starts[2]}ns", "--until", f"{starts[4]}ns")
    assert [call["args"]["order"] for call in window.calls("handle")] == [2, 3]


def test_a_pattern_that_matches_nothing_is_named(view):
    run = view("profile", "-G", "handel")
    assert run.counts == {}
    assert "-G 'handel' matches no traced function" in run.stderr


def test_profile_by_result_caller_and_thread(view):
    results = view("profile", "--by", "ret").of_type("function", "query")
    assert [(row["ret"], row["count"]) for row in results] == [(1, 9), (-5, 1)]
    (row,) = view("profile", "--by", "caller").of_type("function", "parse")
    assert (row["caller"], row["count"]) == ("handle", 10)
    (row,) = view("profile", "--by", "thread").of_type("function", "flush")
    assert (row["thread_name"], row["open"], row["avg_ns"]) == ("flusher", 1, None)


def test_diff_of_two_recordings(shop, view, tmp_path):
    earlier = tmp_path / "earlier.utrace"
    utrace("record", "-o", earlier, "-F", "handle", "--", shop, "serve", input="a\nb\n")
    rows = {row["name"]: row for row in view("profile", "--diff", earlier).of_type("diff")}
    assert rows["handle"]["change"]["count"] == -10
    assert (rows["query"]["old"], rows["query"]["new"]["count"]) == (None, 10)


def test_callers_of_a_function(view):
    nodes = view("graph", "--callers-of", "query").of_type("node")
    assert [(node["name"], node["depth"], node["errors"]) for node in nodes] == [
        ("query", 0, 1),
        ("handle", 1, 1),
    ]


def test_stacks_at_a_moment(view):
    slow = view("trace").calls("query")[7]
    stacks = view("stacks", "--at", f"{slow['start_ns'] + 100_000_000}ns").of_type("stack")
    by_thread = {stack["thread_name"]: stack["calls"] for stack in stacks}
    assert [call["name"] for call in by_thread["flusher"]] == ["flush", "wait_for_disk"]
    _, query = by_thread["shop"]
    assert (query["age_ns"], query["call_site_function"]) == (100_000_000, "handle")


def test_live_stacks_show_a_hung_thread(shop):
    with started(shop, "serve") as target, tracing("stacks", "-p", target.pid) as tracer:
        assert tell(target) == "served 10"
        lines = graph_of(tracer.stop())
    assert len(lines) == 2
    assert re.fullmatch(r"  wait_for_disk\(\) /\* from flush\+0x\w+ \(.*shop.c:\d+\) \*/", lines[1])


def test_count_ends_a_live_trace_and_leaves_the_target_running(shop):
    with started(shop, "serve") as target:
        with tracing("-p", target.pid, "-G", "handle", "--count", 2, "--json") as tracer:
            tell(target)
            assert len(tracer.wait().calls()) == 6
        assert tell(target) == "served 20"
