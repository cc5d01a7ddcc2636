"""Checks the sites of an arm64 file against objdump's reading of its code."""

import bisect
import re

from harness import run

# What the kernel simulates, by arch/arm64/kernel/probes/decode-insn.c.
SIMULATED = re.compile(r"b|bl|br|blr|ret|b\.\w\w|cbn?z|tbn?z|adrp?")
# What it refuses, or what some kernel mishandles.
EXCLUSIVE_LOAD = re.compile(r"lda?x[rp][bh]?")
EXCLUSIVE_STORE = re.compile(r"stl?x[rp][bh]?")
FORBIDDEN = re.compile(
    r"(lda?|stl?)x[rp][bh]?|casp\w*|aut\w+|(ret|br|blr)a[ab]z?|bc\.\w+|svc|hvc|smc|brk|hlt|udf|msr"
    r"|wf[ie]|sevl?|yield|hint|cpy\w+|set[pmeg]\w*|\.\w+"
)
CONDITIONAL = re.compile(r"b\.\w\w|cbn?z|tbn?z")
TARGET = re.compile(r"(?:^|, )(?:0x)?([0-9a-f]+)(?: <|$|\s+//)")
INSTRUCTION = re.compile(r"^ *([0-9a-f]+):\t(\w{8}) \t(\S+)\t?(.*)", re.MULTILINE)
RETURNS = ("ret", "retaa", "retab")
ENDS = ("b", "br", "brk", "udf", ".inst", *RETURNS)


def tool(name, *arguments):
    return run(f"aarch64-linux-gnu-{name}", *arguments).stdout


def is_literal_load(name, operands):
    return name in ("ldr", "ldrsw", "prfm") and "[" not in operands


def takes_no_probe(name, operands):
    reads_system_register = name == "mrs" and not operands.endswith(" tpidr_el0")
    return FORBIDDEN.fullmatch(name) or reads_system_register or is_literal_load(name, operands)


class Code:
    def __init__(self, path):
        text = tool("objdump", "-d", "-z", path)
        self.instructions = INSTRUCTION.findall(text)
        self.at = {int(address, 16): (name, rest) for address, _, name, rest in self.instructions}
        headers = tool("readelf", "-lW", path)
        offset, start = re.search(r"LOAD +(\w+) (\w+) .* R E", headers).groups()
        self.bias = int(start, 16) - int(offset, 16)

        symbols = re.findall(r": (\w+) +(\w+) FUNC .* \d+ (\S.*)", tool("readelf", "-sW", path))
        self.ends = {int(start, 16): int(start, 16) + int(size, 0) for start, size, _ in symbols}
        frames = re.findall(r"pc=(\w+)\.\.(\w+)", tool("readelf", "--debug-dump=frames", path))
        for start, end in frames:
            if self.ends.get(int(start, 16), 0) <= int(start, 16):
                self.ends[int(start, 16)] = int(end, 16)
        self.starts = sorted(start for start, end in self.ends.items() if start < end)

        self.in_exclusive = set()
        for load, (name, _) in self.at.items():
            if name[:2] == "ld" and "x" in name and EXCLUSIVE_LOAD.fullmatch(name):
                ahead = range(load, load + 128, 4)
                stores = [at for at in ahead if EXCLUSIVE_STORE.fullmatch(self.name(at))]
                self.in_exclusive.update(range(load, min(stores, default=load), 4))

    def name(self, address):
        return self.at.get(address, ("udf",))[0]

    def target(self, address):
        return int(TARGET.search(self.at[address][1])[1], 16)

    def function_around(self, address):
        start = self.starts[bisect.bisect_right(self.starts, address) - 1]
        return range(start, self.ends[start], 4)

    def probes(self, row, *roles):
        return [one["offset"] + self.bias for one in row["probes"] if one["role"] in roles]

    def names(self, row, *roles):
        """The instructions that have the sites of these roles, in the order of the code."""
        return [self.name(address) for address in sorted(self.probes(row, *roles))]

    def check_site(self, probe):
        address = probe["offset"] + self.bias
        name, operands = self.at[address]
        where = f"{address:x}: {name} {operands}"
        assert not takes_no_probe(name, operands), where
        assert address not in self.in_exclusive, f"in an exclusive sequence: {where}"
        assert probe["stepped"] != bool(SIMULATED.fullmatch(name)), where

    def is_jump(self, address):
        return self.name(address) == "b" or CONDITIONAL.fullmatch(self.name(address))

    def successors(self, address):
        name = self.name(address)
        ways = [self.target(address)] if self.is_jump(address) else []
        # Nothing but padding follows a call that does not return.
        goes_on = name not in ENDS and address + 4 in self.function_around(address)
        return ways + [address + 4] * goes_on

    def is_switch(self, jump):
        """Whether a label of the function, or an entry of a table, went into its register."""
        before = range(jump - 24, jump, 4)
        load = re.compile(self.at[jump][1] + r", \[x\d+, x\d+, lsl #3\]")
        labels = [self.target(at) for at in before if self.name(at) == "adr"]
        return any(label in self.function_around(jump) for label in labels) or any(
            self.name(at) == "ldr" and load.fullmatch(self.at[at][1]) for at in before
        )

    def leads_to_return(self, address, exits):
        while address not in exits and self.name(address) not in RETURNS:
            ways = self.successors(address)
            if len(ways) != 1 or self.name(address) in ("bl", "blr"):
                return False
            address = ways[0]
        return address not in exits

    def check_entry(self, row):
        """Each call passes the entry, and no jump lands between the function's start and it."""
        (entry,) = self.probes(row, "entry")
        function = self.function_around(entry)
        ahead = range(function.start, entry, 4)
        passed = [at for at in ahead if SIMULATED.fullmatch(self.name(at))]
        # Only Go's check of its stack may come first, and what Go can run twice.
        passed = [at for at in passed if not self.at[at][1].lstrip().startswith("x27,")]
        assert all(self.name(at) in ("b.ls", "b.cc") for at in passed), row
        first = max(passed, default=function.start - 4) + 4
        jumps = [at for at in function if self.is_jump(at)]
        assert not [at for at in jumps if first < self.target(at) <= entry], row

    def check_exits(self, row):
        """No way out of the function, or of those that it jumps to, is without a site."""
        exits, tail_calls = set(self.probes(row, "exit")), set(self.probes(row, "tail_call"))
        function = self.function_around(self.probes(row, "entry")[0])
        pending, seen = [function.start], set()
        # The cases of its switches and its landing pads, which no branch names.
        if any(self.name(at) in ("bl", "blr", "br") for at in function):
            named = {way for at in function for way in self.successors(at)}
            for at in function:
                if self.name(at) == "b" and self.target(at) == at:
                    break  # Go's constants follow
                if at not in named and self.name(at) not in ("nop", "udf"):
                    pending.append(at)
        while pending:
            address = pending.pop()
            if address in seen:
                continue
            seen.add(address)
            name, ways = self.name(address), self.successors(address)
            if address in tail_calls:
                assert name == "br" or ways[0] not in self.function_around(address), row
                ways = ways[1:]
            elif address in exits and name != "ret":
                returning = [way for way in ways if self.leads_to_return(way, exits)]
                assert returning, f"{address:x} is no exit: {row}"
                ways = [way for way in ways if way not in returning]
            elif address not in exits:
                leaves = name in RETURNS or (name == "br" and not self.is_switch(address))
                assert not leaves, f"no site on the way to {address:x}: {row}"
            pending += ways

    def check(self, rows):
        """Checks all the sites of a listing, and gives their number."""
        sites = {}
        for row in rows:
            for part in [row, *row.get("copies", []), *row.get("places", [])]:
                sites.update((probe["offset"], probe) for probe in part["probes"])
            if self.probes(row, "entry") and "places" not in row:
                self.check_entry(row)
                self.check_exits(row)
        for probe in sites.values():
            self.check_site(probe)
        return len(sites)
