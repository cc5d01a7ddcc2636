/* Answers each line, and from the first on keeps 20 threads for each CPU busy in one function. They
 * have the lowest priority, so that other tests keep their pace. */
#include <pthread.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

__attribute__((noipa)) int hot(int value) { return value + 1; }
__attribute__((noipa)) void rare(void) { puts("done"); }

static void* keep_busy(void* unused) {
  setpriority(PRIO_PROCESS, 0, PRIO_MAX);
  for (volatile int value = 0;;) value = hot(value % 1000);
  return unused;
}

int main(void) {
  char line[16];
  for (long left = 20 * sysconf(_SC_NPROCESSORS_ONLN); fgets(line, sizeof line, stdin);) {
    for (pthread_t thread; left > 0; --left) pthread_create(&thread, NULL, keep_busy, NULL);
    rare();
    fflush(stdout);
  }
  return 0;
}
