/* Functions whose `ret` would be single-stepped, and each way that one can be reached. For each
 * line of its input it calls them all, and with "lookup" `exported` through dlsym too. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "../traced.h"

struct wide {
  long low, middle, high;
};

static long (*volatile opaque)(long);
static long twice(long value) { return 2 * value; }

#define CALLS_OUT(name, addend) \
  TRACED long name(long value) { return opaque(value) + (addend); }

CALLS_OUT(known, 1)
CALLS_OUT(tail_called, 2)
CALLS_OUT(in_table, 3)
CALLS_OUT(passed_on, 4)
CALLS_OUT(exported, 5)

TRACED long tail_caller(long value) { return tail_called(value + 1); }

TRACED struct wide widen(long value) { return (struct wide){opaque(value), value, -value}; }

long (*volatile table[])(long) = {in_table};

TRACED long apply(long (*function)(long), long value) { return function(value) + 1; }

TRACED static void show(long value) { printf("%ld ", value); }

TRACED static void round_of(long value) {
  show(known(value));
  show(known(known(value)));
  show(tail_caller(value));
  show(tail_called(value));
  show(in_table(value));
  show(table[0](value));
  show(passed_on(value));
  show(apply(passed_on, value));
  show(exported(value));
  const struct wide wide = widen(value);
  show(wide.middle);
  show(wide.low + wide.high);
}

int main(void) {
  opaque = twice;
  char line[32];
  for (long value = 1; fgets(line, sizeof line, stdin); ++value) {
    round_of(value);
    if (strcmp(line, "lookup\n") == 0) {
      long (*found)(long) = dlsym(RTLD_DEFAULT, "exported");
      show(found(value));
    }
    puts("");
    fflush(stdout);
  }
  return 0;
}
