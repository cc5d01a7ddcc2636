/* For each number on its input, calls each function that often and prints a call's nanoseconds. */
#include <stdio.h>
#include <time.h>

static volatile long sink;

__attribute__((noinline)) long leaf(long value) { return value + sink; }

__attribute__((noinline)) static long helper(long value) { return value - sink; }

/* Through a pointer, so that a tracer cannot know what it calls. */
static long (*volatile step)(long) = helper;

__attribute__((noinline)) long caller(long value) { return step(value) + 1; }

/* The same, and called only by name, so that a tracer can know where it returns to. */
__attribute__((noinline)) static long known(long value) { return step(value) + 1; }

static long call_known(long value) { return known(value) == -1 ? 0 : value; }

static double time_of(long (*function)(long), long calls) {
  struct timespec start;
  struct timespec end;
  clock_gettime(CLOCK_MONOTONIC, &start);
  for (long call = 0; call < calls; ++call) sink = function(call) & 1;
  clock_gettime(CLOCK_MONOTONIC, &end);
  return ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / calls;
}

int main(void) {
  for (long calls = 0; scanf("%ld", &calls) == 1;) {
    printf("%.1f %.1f %.1f\n", time_of(leaf, calls), time_of(caller, calls),
           time_of(call_known, calls));
    fflush(stdout);
  }
  return 0;
}
