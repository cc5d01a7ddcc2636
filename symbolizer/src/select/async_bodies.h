#pragma once

#include "parts.h"

namespace utrace::symbolizer {

// Tells the body of a Rust async function or block from a closure, whose name it shares.
bool is_async_body(Binary::Parts& parts, const Symbol& closure);
bool is_async_body(Dwarf_Die closure);
// As against an async block.
bool is_async_fn(Dwarf_Die closure);

}  // namespace utrace::symbolizer
