// Makes GCC at -O2 clone, split and fold functions.

#include <stdio.h>
#include <string.h>

#include "../traced.h"

volatile int noise = 1;

__attribute__((cold, noinline)) void complain(int value) { noise += value & 0; }

// Gets a cold part that returns.
NOT_INLINED int rare(int value) {
  if (value % 10 == 0) {
    complain(value);
    complain(noise);
    return -noise;
  }
  return value;
}

// Loses an argument.
NOT_INLINED static int scaled(int unused, int value, int factor) {
  (void)unused;
  return value * factor + noise;
}

// Its first line is inlined into callers, and the rest becomes guarded.part.0.
int guarded(int value) {
  if (__builtin_expect(value % 2 == 0, 1)) return 0;
  char text[32];
  for (int round = 0; round < noise; ++round) {
    snprintf(text, sizeof text, "%d", value);
    snprintf(text, sizeof text, "%d", text[0] + noise);
    snprintf(text, sizeof text, "%d", text[1] + noise);
    snprintf(text, sizeof text, "%d", text[0] * noise);
  }
  return text[0];
}
int (*volatile guarded_pointer)(int) = guarded;

__attribute__((noipa)) int left_twin(int value) { return value * 3 + noise; }
__attribute__((noipa)) int right_twin(int value) { return value * 3 + noise; }

static int fast_body(int value) { return value + noise; }
static int slow_body(int value) { return value - noise; }
__attribute__((used)) static int (*pick(void))(int) { return noise ? fast_body : slow_body; }
int picked(int value) __attribute__((ifunc("pick")));

NOT_INLINED int work(void) {
  int sum = 0;
  char a[8] = "left", b[8] = "right";
  for (int i = 0; i < 100; ++i) {
    sum += rare(i) + scaled(i, i, 7) + guarded(i) + guarded_pointer(i);
    sum += right_twin(i) + picked(i);
  }
  for (int i = 0; i < 1000; ++i) sum += memcmp(a, b, noise + 3) != 0;
  return sum;
}

int main(int argc, char** argv) {
  (void)argv;
  if (argc == 1) return printf("%d\n", work()) < 0;
  while (getchar() == '\n') {
    printf("%d\n", work());
    fflush(stdout);
  }
  return 0;
}
