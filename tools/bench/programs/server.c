/* A CPU-bound server. For each number on its input it serves for that many milliseconds, on as many
 * threads as its argument says, and prints the first thread's requests a second, and their 99th
 * percentile and longest time in microseconds. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { CALLS_OF_REQUEST = 500, MOST_REQUESTS = 1 << 22, MOST_THREADS = 16 };

static double deadline_us;
static float times_us[MOST_REQUESTS];

#ifndef ROUNDS
#define ROUNDS 64 /* about 100 ns, so ten million calls a second */
#endif

__attribute__((noinline)) unsigned long digest(unsigned long state) {
  for (int round = 0; round < ROUNDS; ++round) state = (state ^ state >> 29) * 0xbf58476d1ce4e5b9;
  return state;
}

__attribute__((noinline)) unsigned long request(unsigned long state) {
  for (int call = 0; call < CALLS_OF_REQUEST; ++call) state = digest(state + call);
  return state;
}

static double now_us(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

static void* serve(void* count) {
  volatile unsigned long state = 1;
  for (double start = now_us(); start < deadline_us;) {
    state = request(state);
    const double end = now_us();
    if (count && *(long*)count < MOST_REQUESTS) times_us[(*(long*)count)++] = end - start;
    start = end;
  }
  return NULL;
}

static int compare(const void* a, const void* b) {
  return (*(const float*)a > *(const float*)b) - (*(const float*)a < *(const float*)b);
}

int main(int argc, char** argv) {
  const int others = argc > 1 ? (atoi(argv[1]) - 1) % MOST_THREADS : 0;
  pthread_t threads[MOST_THREADS];
  for (long ms = 0; scanf("%ld", &ms) == 1;) {
    long count = 0;
    deadline_us = now_us() + ms * 1e3;
    for (int other = 0; other < others; ++other) pthread_create(&threads[other], NULL, serve, NULL);
    serve(&count);
    for (int other = 0; other < others; ++other) pthread_join(threads[other], NULL);
    qsort(times_us, count, sizeof *times_us, compare);
    printf("%.0f %.0f %.0f\n", count * 1e3 / ms, times_us[count * 99 / 100], times_us[count - 1]);
    fflush(stdout);
  }
  return 0;
}
