#pragma once

#include "parts.h"

namespace utrace::symbolizer {

// Tells the body of a Rust async function or block from a closure, whose name it shares.
bool is_async_body(Binary::Parts& parts, const Symbol& closure);
bool is_async_body(Dwarf_Die closure);
// As against an async block.
bool is_async_fn(Dwarf_Die closure);
// The async fn's name for its body. An async block has no name but its closure's.
std::string async_name(Dwarf_Die body, std::string closure);
// As the `async fn` as written does, which only moves its arguments into the future.
bool returns_async_state(Dwarf_Die function);

}  // namespace utrace::symbolizer
