// For each number on its input, throws that often from code of no interest, and then calls two
// functions four times each, of which the first three throw.
#include <cstdio>

#include "../traced.h"

long throw_below_three(long value) {
  if (value < 3) throw value;
  return value;
}

long (*volatile step)(long) = throw_below_three;

TRACED long throw_caught(long value) { return step(value) + 100; }
TRACED long throw_ignored(long value) { return step(value) + 100; }
TRACED void pass() {}

// The handler, in a cold part, jumps back to just where the call returns.
TRACED void ignore(long value) {
  try {
    throw_ignored(value);
  } catch (...) {
  }
  pass();
  pass();
}

TRACED long attempt(long (*function)(long), long value) {
  try {
    if (function != nullptr) return function(value);
    throw_caught(value);
    pass();
    return 0;
  } catch (long thrown) {
    return thrown;
  }
}

int main() {
  for (long count = 0; std::scanf("%ld", &count) == 1;) {
    for (; count > 0; --count) attempt(throw_below_three, 0);
    for (long value = 0; value < 4; ++value) attempt(nullptr, value);
    for (long value = 0; value < 4; ++value) ignore(value);
    std::puts("done");
    std::fflush(stdout);
  }
}
