// A library that calls back from two places. With -DPROGRAM, the program that loads it, and takes
// the number of a step from each line of its input.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "../traced.h"

#ifdef PROGRAM
/* On arm64, a function of nothing but `ret` can take no probe. */
TRACED int visit(int step) {
  const volatile int same = step;
  return same;
}

int main(int argc, char** argv) {
  void* library = dlopen(argv[argc - 1], RTLD_NOW);
  int (*steps[])(void) = {dlsym(library, "first_step"), dlsym(library, "second_step")};
  for (char line[16]; fgets(line, sizeof line, stdin); fflush(stdout)) {
    printf("%d\n", steps[atoi(line)]());
  }
}
#else
int visit(int step);

int first_step(void) { return visit(0) + 1; }

int second_step(void) { return visit(1) + 2; }
#endif
