"""Reads each export format with a tool of that format's own, and checks its rules on the way."""

import ast
import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

from harness import run


@dataclass
class Timeline:
    slices: list = field(default_factory=list)  # (track's name, name, start, end, annotations)
    marks: list = field(default_factory=list)
    counters: list = field(default_factory=list)


def parse_text_proto(lines):
    """protoc's output, as a dictionary of lists."""
    message = defaultdict(list)
    for line in map(str.strip, lines):
        if line == "}":
            break
        name, value = re.fullmatch(r"(\w+):? (.*)", line).groups()
        assert not name.isdigit(), f"an unknown field: {line}"
        if value == "{":
            value = parse_text_proto(lines)
        elif value.startswith('"'):
            value = ast.literal_eval("b" + value).decode()
        elif not value.startswith("TYPE_"):
            value = json.loads(value)
        message[name].append(value)
    return message


def perfetto_track_name(track):
    for kind in ("process", "thread"):
        for task in track[kind]:
            return "".join(task[f"{kind}_name"])
    return track["name"][0]


def read_perfetto(path):
    with open(path, "rb") as trace:
        folder = Path(__file__).parent
        decoded = run("protoc", "--decode=Trace", "perfetto.proto", stdin=trace, cwd=folder)
    assert decoded.stderr == ""
    packets = parse_text_proto(iter(decoded.stdout.splitlines()))["packet"]
    assert packets[0]["sequence_flags"] == [1]
    timeline, tracks, interned, stacks, last = Timeline(), {}, {}, defaultdict(list), Counter()

    def look_up(table, message):
        assert packet["sequence_flags"] == [2]
        return interned[table, message["name_iid"][0]]

    for packet in packets:
        for track in packet["track_descriptor"]:
            assert all(parent in tracks for parent in track["parent_uuid"])
            tracks[track["uuid"][0]] = perfetto_track_name(track)
        for data in packet["interned_data"]:
            for table, (entry,) in data.items():
                interned[table, entry["iid"][0]] = entry["name"][0]
        for event in packet["track_event"]:
            (time,), (uuid,), (kind,) = packet["timestamp"], event["track_uuid"], event["type"]
            if kind == "TYPE_INSTANT":
                timeline.marks.append((tracks[uuid], event["name"][0]))
                continue
            assert time >= last[uuid]
            last[uuid] = time
            if kind == "TYPE_COUNTER":
                timeline.counters.append((tracks[uuid], event["double_counter_value"][0]))
            elif kind == "TYPE_SLICE_BEGIN":
                stacks[uuid].append(("".join(event["name"]) or look_up("event_names", event), time))
            else:
                notes = {
                    look_up("debug_annotation_names", note): list(note.values())[1][0]
                    for note in event["debug_annotations"]
                }
                timeline.slices.append((tracks[uuid], *stacks[uuid].pop(), time, notes))
    assert not any(stacks.values())
    return timeline


def read_chrome(path):
    timeline, names, spans = Timeline(), {}, defaultdict(list)
    for event in json.loads(path.read_text(), parse_float=Decimal)["traceEvents"]:
        track, start = (event["pid"], event["tid"]), int(event["ts"] * 1000)
        if event["ph"] == "M":
            names[track] = event["args"]["name"]
        elif event["ph"] == "i":
            timeline.marks.append((names.get(track, ""), event["name"]))
        elif event["ph"] == "C":
            timeline.counters.append((event["name"], float(event["args"]["value"])))
        else:
            assert event["ph"] == "X"
            end = start + int(event["dur"] * 1000)
            spans[track].append((start, -end))
            notes = event.get("args", {})
            timeline.slices.append((names.get(track, ""), event["name"], start, end, notes))
    for on_track in spans.values():
        ends = []
        for start, minus_end in sorted(on_track):
            while ends and ends[-1] <= start:
                ends.pop()
            assert not ends or -minus_end <= ends[-1], "slices overlap"
            ends.append(-minus_end)
    return timeline


def read_ctf(path):
    """Each call's name, duration and end."""
    calls, stacks = [], defaultdict(list)
    symbols = {
        int(line[:16], 16): line[19:]
        for line in (path / "utrace" / "symbols.txt").read_text().splitlines()
    }
    pattern = r"\[(\d+)\] .* lttng_ust_cyg_profile:func_(\w+): .*vtid = (\d+),.* addr = (\w+), (.*)"
    for line in run("babeltrace2", "--clock-cycles", path).stdout.splitlines():
        if "utrace:lost_events" in line:
            continue
        time, kind, thread, address, rest = re.fullmatch(pattern, line).groups()
        assert rest.startswith("call_site = 0x")
        if kind == "entry":
            stacks[thread].append((address, int(time)))
        else:
            entered, start = stacks[thread].pop()
            assert entered == address
            end = re.search(r'end = \( "(\w+)"', rest)[1]
            calls.append((symbols[int(address, 16)], int(time) - start, end))
    assert not any(stacks.values())
    return calls


def read_folded(path):
    """The self time of each innermost function."""
    times = Counter()
    for line in path.read_text().splitlines():
        stack, weight = line.rsplit(" ", 1)
        times[stack.split(";")[-1]] += int(weight)
    return times


def read_pprof(path, sample):
    """Each function's own share of `sample`."""
    options = ["-top", "-nodefraction=0", f"-sample_index={sample}"]
    options += ["-unit=ns"] if sample == "time" else []
    rows = re.findall(
        r"^ *(\d+)\S* +\S+% +\S+% +\S+ +\S+%  (.*)$",
        run("go", "tool", "pprof", *options, path).stdout,
        re.MULTILINE,
    )
    return Counter({name: int(flat) for flat, name in rows})
