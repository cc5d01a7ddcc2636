/* Prints the nanoseconds that one call of the function named by its first argument takes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct receipt {
  long id;
  long total;
  const char* currency;
};

volatile long sink;

__attribute__((noinline)) void store(long value) { sink = value; }

__attribute__((noinline)) long add(long a, long b, long c) {
  store(a);
  return sink + b + c;
}

__attribute__((noinline)) struct receipt pay(const char* user, long amount) {
  store(*user);
  return (struct receipt){sink, amount, "EUR"};
}

static double now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e9 + now.tv_nsec;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const int adds = strcmp(argv[1], "add") == 0;
  const long calls = atol(argv[2]);
  const double start = now_ns();
  for (long i = 0; i < calls; i++) sink = adds ? add(i, 2, 3) : pay(argv[0], i).total;
  printf("%f\n", (now_ns() - start) / calls);
  return 0;
}
