#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../traced.h"

enum colour { red, green = -4 };
struct wide {
  char name[8];
  double weight;
  long tail[6];
};

volatile long seed = -11;
const char* volatile kept;

NOT_INLINED int negative(void) { return seed; }
NOT_INLINED unsigned char byte(void) { return seed; }
NOT_INLINED bool flag(void) { return seed > 0; }
NOT_INLINED char letter(void) { return 'l' + seed; }
NOT_INLINED enum colour named(void) { return seed + 7; }
NOT_INLINED enum colour unnamed(void) { return -seed; }
NOT_INLINED void* pointer(void) { return (void*)(seed + 11); }
NOT_INLINED void nothing(void) { seed = -11; }
NOT_INLINED double scale(double factor, int count) { return factor * count; }
NOT_INLINED struct wide widen(long last) { return (struct wide){"box", 1.5, {[5] = last}}; }
NOT_INLINED int tail(void) { return negative(); }
NOT_INLINED void keep(const char* text) { kept = text; }

NOT_INLINED __attribute__((ms_abi)) int foreign(int a, int b) { return a - b; }

NOT_INLINED static void overwrite(int lost, int used) {
  lost = 5;
  seed = lost + used;
}

NOT_INLINED static int unused_result(int amount) {
  seed = amount;
  return amount * 3;
}

int main(void) {
  volatile double sum = byte() + flag() + letter() + named() + unnamed() + (long)pointer();
  nothing();
  sum += scale(sum, seed) + widen(seed).weight + tail();

  keep(mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  char invalid[] = "caf\xe9\t";
  keep(invalid);
  keep(NULL);

  sum += open("/no/such/file", O_RDONLY) + close(-1) + close(open("/", O_RDONLY));
  sum += fopen("/", "w") != NULL;
  sum += strtol("-1", NULL, 10);
  sum += errno;
  sum += foreign(9, 4);
  unused_result(-seed);
  overwrite(seed, seed + 1);
  return 0;
}
