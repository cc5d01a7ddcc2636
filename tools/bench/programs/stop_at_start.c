/* Preloaded, it stops a program before main, so that any tracer can attach to all of its run. */
#include <signal.h>
#include <stdlib.h>

__attribute__((constructor)) static void stop_at_start(void) {
  unsetenv("LD_PRELOAD");
  raise(SIGSTOP);
}
