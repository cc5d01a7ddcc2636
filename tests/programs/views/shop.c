// Serves ten orders, of which the fourth fails and the eighth is slow, beside a thread that hangs.
// With an argument it goes on serving, ten at a time, for each line of its input.
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

#include "../traced.h"

static sem_t hanging;
static volatile int served;

TRACED int parse(int order) { return order % 2; }

TRACED int query(int order) {
  if (order == 7) usleep(300000);
  return order == 3 ? -5 : 1;
}

TRACED int handle(int order) {
  parse(order);
  const int rows = query(order);
  served++;
  return rows < 0 ? -1 : 0;
}

TRACED void wait_for_disk(void) {
  sem_post(&hanging);
  for (;;) pause();
}

TRACED void* flush(void* unused) {
  pthread_setname_np(pthread_self(), "flusher");
  wait_for_disk();
  return unused;
}

int main(int argc, char** argv) {
  pthread_t flusher;
  char line[16];
  sem_init(&hanging, 0, 0);
  while (argc > 1 ? fgets(line, sizeof line, stdin) != NULL : served == 0) {
    if (served == 0) {
      pthread_create(&flusher, NULL, flush, argv);
      sem_wait(&hanging);
    }
    for (int order = 0; order < 10; order++) handle(order);
    printf("served %d\n", served);
    fflush(stdout);
  }
  return 0;
}
