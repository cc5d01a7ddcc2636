#pragma once

#include "trace/value.h"
#include "trace/values/object.h"

namespace utrace::trace {

// Rust's values read as {:?} prints them, Go's as %+v, and those of C and C++ as in a debugger.
Value print_object(const Object& object, ValueLayouts::Syntax syntax);

}  // namespace utrace::trace
