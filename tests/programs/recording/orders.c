// Serves one order for each line of input, or with an argument that many on each of two threads.

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "../traced.h"

TRACED int price(int item) { return 100 * item; }

TRACED int total(int items) {
  int sum = 0;
  for (int item = 1; item <= items; ++item) sum += price(item);
  return sum;
}

TRACED int charge(int amount, int wait_ms) {
  if (wait_ms > 0) usleep(1000 * wait_ms);
  return amount > 1000 ? -22 : 0;
}

TRACED int checkout(int items, int wait_ms) { return charge(total(items), wait_ms) == 0; }

static void* serve(void* orders) {
  for (long order = 0; order < (long)orders; ++order) checkout(1 + order % 5, 0);
  return NULL;
}

int main(int argc, char** argv) {
  if (argc > 1) {
    pthread_t helper;
    pthread_create(&helper, NULL, serve, (void*)atol(argv[1]));
    serve((void*)atol(argv[1]));
    return pthread_join(helper, NULL);
  }
  // "ITEMS WAIT_MS"
  for (char line[64]; fgets(line, sizeof line, stdin) != NULL; fflush(stdout)) {
    int items = 1;
    int wait_ms = 0;
    sscanf(line, "%d %d", &items, &wait_ms);
    puts(checkout(items, wait_ms) ? "paid" : "declined");
  }
}
