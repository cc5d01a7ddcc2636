// A small C program with a type and a static function, for the forms that debug data takes.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum verdict { REFUSED, ACCEPTED };

volatile int limit = 10;

__attribute__((noinline)) static int fee(int amount) { return amount - limit - 11; }

__attribute__((noinline)) enum verdict post(int amount) {
  return fee(amount) < 0 ? ACCEPTED : REFUSED;
}

int main(int argc, char** argv) {
  char* copy = strdup(argv[0]);
  printf("%d %d\n", post(argc + 9), copy != NULL);
  free(copy);
  return 0;
}
