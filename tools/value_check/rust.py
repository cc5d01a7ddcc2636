"""Writes a Rust program that prints each value that it passes and gets back, with Debug."""

from collections.abc import Callable
from random import Random

from cases import CALLS, WORDS, Case, Shape, integer_in, used_definitions

PRELUDE = """#![allow(warnings)]
use std::{hint::black_box as bb, io, num::NonZeroU32, task::Poll};
struct Owner(u32);
#[inline(never)]
fn show(case: &str, name: &str, value: &dyn std::fmt::Debug) {
    println!("{case}\\t{name}\\t{value:?}");
}
fn leak<T>(value: T) -> &'static T { Box::leak(Box::new(value)) }
"""


class Rust:
    def __init__(self, rng: Random) -> None:
        self.rng = rng
        self.definitions: list[str] = []

    def integer(self) -> Shape:
        bits, signed = self.rng.choice([8, 16, 32, 32, 64, 64]), self.rng.random() < 0.5
        return self.sized_integer(bits, signed)

    def sized_integer(self, bits: int, signed: bool) -> Shape:
        name = f"{'i' if signed else 'u'}{bits}"
        return Shape(name, name, lambda: f"bb({integer_in(self.rng, bits, signed)}{name})")

    def one_of(self, name: str, pattern: str, *values: object) -> Shape:
        return Shape(name, name, lambda: pattern.format(self.rng.choice(values)), name[0] == "f")

    def leaf(self) -> Shape:
        makers: list[Callable[[], Shape]] = [
            lambda: self.sized_integer(128, self.rng.random() < 0.5),
            lambda: self.one_of("bool", "bb({})", "true", "false"),
            lambda: self.one_of("char", "bb('{}')", "a", "é", "✓", "🦀"),
            lambda: self.one_of(self.rng.choice(["f32", "f64"]), "bb({})", 1.5, -0.25, 8.0),
            lambda: self.one_of("&'static str", 'bb("{}")', *WORDS),
            lambda: self.one_of("String", 'String::from(bb("{}"))', *WORDS),
            lambda: self.one_of("()", "{}", "()"),
            lambda: self.one_of("*const u8", "bb({} as *const u8)", "0x1230", "0usize"),
            lambda: self.one_of("NonZeroU32", "NonZeroU32::new(bb({})).unwrap()", 1, 70000),
            lambda: self.one_of(
                "io::Error",
                "io::Error::{}",
                "from_raw_os_error(bb(2))",
                "from(bb(io::ErrorKind::TimedOut))",
            ),
            self.plain_enum,
        ]
        return self.integer() if self.rng.random() < 0.45 else self.rng.choice(makers)()

    def define(self, keyword: str, body: str, attribute: str = "") -> str:
        name = f"T{len(self.definitions)}"
        self.definitions.append(f"#[derive(Debug)] {attribute} {keyword} {name}{body}")
        return name

    def plain_enum(self) -> Shape:
        count, first = self.rng.randint(2, 4), self.rng.choice([0, 0, -2, 300])
        rest = ", ".join(f"V{index}" for index in range(1, count))
        name = self.define("enum", f" {{ V0 = {first}, {rest} }}")
        return Shape(
            name, f"enum{count}@{first}", lambda: f"bb({name}::V{self.rng.randrange(count)})"
        )

    def composite(
        self, name: str, key: str, parts: list[Shape], *forms: str, part: str = ""
    ) -> Shape:
        """A value is one of `forms`, with {0}, {1}... standing for values of the parts."""

        def literal() -> str:
            return self.rng.choice(forms).format(*(one.literal() for one in parts))

        key = f"{key}({','.join(one.key for one in parts)})"
        return Shape(name, key, literal, any(one.has_float for one in parts), part)

    def structure(self, parts: list[Shape]) -> Shape:
        attribute = self.rng.choice(["", "", "", "#[repr(C)]"])
        fields = ", ".join(f"f{index}: {one.name}" for index, one in enumerate(parts))
        name = self.define("struct", f" {{ {fields} }}", attribute)
        values = ", ".join(f"f{index}: {{{index}}}" for index in range(len(parts)))
        last = f"x.f{len(parts) - 1}"
        return self.composite(
            name, "struct" + attribute, parts, f"{name} {{{{ {values} }}}}", part=last
        )

    def data_enum(self, parts: list[Shape]) -> Shape:
        attribute = self.rng.choice(["", "", "", "#[repr(u8)]"])
        variants = ", ".join(f"V{index}({one.name})" for index, one in enumerate(parts))
        name = self.define("enum", f" {{ Empty, {variants} }}", attribute)
        forms = [f"{name}::Empty", *(f"{name}::V{i}({{{i}}})" for i in range(len(parts)))]
        return self.composite(
            name, "enum" + attribute, parts, *forms, part=f"matches!(x, {name}::Empty)"
        )

    def shape(self, depth: int) -> Shape:
        if depth == 0:
            return self.leaf()
        a, b, c = (self.shape(self.rng.randrange(depth)) for _ in range(3))
        make = self.composite

        def result() -> Shape:
            name = f"Result<{a.name}, {b.name}>"
            return make(name, "result", [a, b], "Ok({0})", "Err({1})", part="x.is_ok()")

        makers: list[Callable[[], Shape]] = [
            lambda: make(
                f"Option<{a.name}>", "option", [a], "Some({0})", "None", part="x.is_some()"
            ),
            lambda: make(f"Option<{a.name}>", "some", [a], "Some({0})", part="x.unwrap()"),
            result,
            result,
            lambda: make(f"Poll<{a.name}>", "poll", [a], "Poll::Ready({0})", "Poll::Pending"),
            lambda: make(f"({a.name}, {b.name})", "tuple", [a, b], "({0}, {1})", part="x.1"),
            lambda: make(f"Box<{a.name}>", "box", [a], "Box::new({0})"),
            lambda: make(f"&'static {a.name}", "ref", [a], "leak({0})"),
            lambda: make(
                f"Vec<{a.name}>", "vec", [a, a], "vec![]", "vec![{0}, {1}]", part="x.len()"
            ),
            lambda: make(f"&'static [{a.name}]", "slice", [a, a], "&leak([{0}, {1}])[..]"),
            lambda: make(f"[{a.name}; 2]", "array", [a, a], "[{0}, {1}]", part="&x[1]"),
            lambda: self.structure([a, b, c][: self.rng.randint(1, 3)]),
            lambda: self.structure([a, b]),
            lambda: self.data_enum([a, b, c][: self.rng.randint(1, 3)]),
        ]
        return self.rng.choice(makers)()

    @staticmethod
    def use(name: str, shape: Shape, how: str) -> str:
        if how == "part" and shape.part:
            return f"{{ let x = {name}; bb({shape.part}); }}"
        return {"address": f"bb(&{name});", "none": f"std::mem::forget({name});"}.get(
            how, f"bb({name});"
        )

    def function(self, case: Case, results: list[str]) -> str:
        taken = [f"p{index}: {one.shape.name}" for index, one in enumerate(case.parameters)]
        uses = [
            self.use(f"p{index}", one.shape, one.use) for index, one in enumerate(case.parameters)
        ]
        # The number keeps the compiler from merging functions.
        value = f"bb({case.name[4:]}); if which == 0 {{ {results[0]} }} else {{ {results[1]} }}"
        returns, helper = f"-> {case.result.name}", ""
        if case.form == "tail":
            helper = f"#[inline(never)] fn make_{case.name}(which: u32) {returns} {{ {value} }}\n"
            value = f"make_{case.name}(which)"
        if case.form == "method":
            taken.insert(0, "&self")
            uses.append("bb(self.0);")
        head = (
            "#[inline(never)] #[no_mangle] pub" if case.form == "exported" else "#[inline(never)]"
        )
        text = f"{head} fn {case.name}({', '.join(taken)}, which: u32) {returns}"
        text += f" {{ {' '.join(uses)} {value} }}"
        return helper + (f"impl Owner {{ {text} }}" if case.form == "method" else text)

    def driver(self, case: Case, results: list[str]) -> str:
        lines = []
        constant = self.rng.randrange(100)
        for which in range(CALLS):
            passed = []
            for index, one in enumerate(case.parameters):
                literal = str(constant) if one.use == "constant" else one.shape.literal()
                lines.append(f"let p{index}: {one.shape.name} = {literal};")
                lines.append(f'show("{case.name}", "p{index}", &p{index});')
                passed.append(literal if one.use == "constant" else f"p{index}")
            owner = "Owner(bb(7))." if case.form == "method" else ""
            lines.append(f"let r = {owner}{case.name}({', '.join(passed)}, bb({which}));")
            if case.result_use != "whole":
                lines.append(self.use("r", case.result, case.result_use))
                lines.append(f"let r: {case.result.name} = {results[which]};")
            lines.append(f'show("{case.name}", "ret", &r);')
        return f"#[inline(never)] fn run_{case.name}() {{\n" + "\n".join(lines) + "\n}"

    def program(self, cases: list[Case]) -> str:
        parts = []
        for case in cases:
            results = [case.result.literal() for _ in range(CALLS)]
            parts += [self.function(case, results), self.driver(case, results)]
        used = used_definitions(self.definitions, "\n".join(parts))
        calls = [f"run_{case.name}();" for case in cases]
        return "\n".join([PRELUDE, *used, *parts, "fn main() {", *calls, "}\n"])
