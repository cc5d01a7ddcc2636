#pragma once

// The function keeps its own code, and its callers know nothing of it.
#ifdef __clang__
#define TRACED __attribute__((noinline))
#else
#define TRACED __attribute__((noipa))
#endif

// The compiler may still clone the function, split it, and drop its arguments and its result.
#define NOT_INLINED __attribute__((noinline))
