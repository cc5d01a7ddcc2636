"""Makes up one program from a seed, in C++ or in Rust, for compilers to inline as they like.

Every function counts on `tick` and `probe`, which are never inlined, for effects that must stay.
"""

import random
from dataclasses import dataclass

FUNCTIONS = 48
LAYERS = 4
ROUNDS = 12


@dataclass(frozen=True)
class Language:
    suffix: str
    prelude: str
    function: str  # {name}, {body}
    entry: str  # the same, for one that is never inlined
    main: str  # {calls}
    loop: str  # {index}, {count}, {body}
    switch: str  # {value}, {cases}
    case: str  # {number}, {body}
    prefix: str  # of the functions' names


CPP = Language(
    ".cpp",
    """#include <cstdio>
using u64 = unsigned long;
static volatile u64 state = 1;
[[gnu::noinline]] void tick(u64 x) { state = state * 31 + x; }
[[gnu::noinline]] u64 probe(u64 x) { return (state = state * 33 + x) >> 7 & 1023; }
""",
    "static inline u64 {name}(u64 x) {{\n  u64 a = x;\n{body}  return a;\n}}\n",
    "[[gnu::noinline]] u64 {name}(u64 x) {{\n  u64 a = x;\n{body}  return a;\n}}\n",
    "int main() {{\n  for (u64 x = 0; x < ROUNDS; ++x) {{\n{calls}  }}\n"
    '  std::printf("%lu\\n", state);\n}}\n',
    "for (u64 {index} = 0; {index} < {count}; ++{index}) {{\n{body}}}\n",
    "switch ({value}) {{\n{cases}}}\n",
    "case {number}: {{\n{body}break; }}\n",
    "",
)

RUST = Language(
    ".rs",
    """#![allow(warnings)]
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
static STATE: AtomicU64 = AtomicU64::new(1);
#[inline(never)] fn tick(x: u64) { STATE.store(STATE.load(Relaxed) * 31 + x, Relaxed) }
#[inline(never)] fn probe(x: u64) -> u64 { tick(x); STATE.load(Relaxed) >> 7 & 1023 }
""",
    "#[inline] fn {name}(x: u64) -> u64 {{\n  let mut a = x;\n{body}  a\n}}\n",
    "#[inline(never)] fn {name}(x: u64) -> u64 {{\n  let mut a = x;\n{body}  a\n}}\n",
    "fn main() {{\n  for x in 0..ROUNDS {{\n{calls}  }}\n"
    '  println!("{{}}", STATE.load(Relaxed));\n}}\n',
    "for {index} in 0..({count}) {{\n{body}}}\n",
    "match {value} {{\n{cases}_ => {{}} }}\n",
    "{number} => {{\n{body}}}\n",
    "generated::",
)


class Writer:
    def __init__(self, seed: int, language: Language) -> None:
        self.random = random.Random(seed)
        self.language = language
        self.callees: list[str] = []
        self.uncalled: list[str] = []

    def value(self, names: list[str]) -> str:
        name, number = self.random.choice(names), self.random.randrange(1, 9)
        return self.random.choice([name, name, f"{name} + {number}", f"a ^ {name} * {number}"])

    def test(self, names: list[str]) -> str:
        value = self.random.choice([*names, f"probe({self.value(names)})"])
        modulus = self.random.randrange(2, 6)
        return f"({value} % {modulus} {self.random.choice(['==', '!='])} 0)"

    def call(self, names: list[str]) -> str:
        if self.uncalled:
            callee = self.uncalled.pop()
        elif self.callees and self.random.random() < 0.25:
            callee = self.random.choice(self.callees)
        else:
            return f"tick({self.value(names)});\n"
        constant = self.random.random() < 0.1
        argument = str(self.random.randrange(9)) if constant else self.value(names)
        return self.random.choice(["", "a += ", "a ^= "]) + f"{callee}({argument});\n"

    def statement(self, names: list[str], depth: int) -> str:
        kinds = {"call": 9, "probe": 2, "sum": 2}
        if depth < 2:
            kinds |= {"if": 3, "else": 2, "return": 1, "loop": 2, "switch": 1}
        (kind,) = self.random.choices(list(kinds), list(kinds.values()))
        if kind == "call":
            return self.call(names)
        if kind == "probe":
            return f"a += probe({self.value(names)});\n"
        if kind == "sum":
            return f"a = a * 3 + ({self.value(names)});\n"
        if kind == "return":
            return f"if {self.test(names)} {{\nreturn {self.value(names)};\n}}\n"
        if kind == "loop":
            index = f"i{depth}"
            count = self.random.choice(["2", "3", "x % 3", "x % 2 + 1"])
            body = self.block([*names, index], depth + 1)
            return self.language.loop.format(index=index, count=count, body=body)
        if kind == "switch":
            cases = [self.language.case.format(number=n, body=self.call(names)) for n in range(5)]
            return self.language.switch.format(value="a % 6", cases="".join(cases))
        text = f"if {self.test(names)} {{\n{self.block(names, depth + 1)}}}"
        return text + (f" else {{\n{self.block(names, depth + 1)}}}\n" if kind == "else" else "\n")

    def block(self, names: list[str], depth: int) -> str:
        count = self.random.randrange(1, 4 if depth == 0 else 3)
        return "".join(self.statement(names, depth) for _ in range(count))

    def program(self) -> str:
        text = self.language.prelude
        layer: list[str] = []
        for number in range(LAYERS):
            self.callees += layer
            self.uncalled = layer
            outermost = number == LAYERS - 1
            layer = [
                f"{'entry' if outermost else 'f'}_{number}_{n}" for n in range(FUNCTIONS // LAYERS)
            ]
            template = self.language.entry if outermost else self.language.function
            for name in layer:
                waiting, self.uncalled = self.uncalled[2:], self.uncalled[:2]
                text += template.format(name=name, body=self.block(["x", "a"], 0))
                self.uncalled += waiting
        calls = "".join(f"    tick({name}(probe(x)));\n" for name in layer)
        return text + self.language.main.format(calls=calls).replace("ROUNDS", str(ROUNDS))


def program(seed: int, language: Language) -> str:
    return Writer(seed, language).program()
