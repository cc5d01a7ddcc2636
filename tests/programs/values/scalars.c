#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define TRACED __attribute__((noinline))

enum colour { red, green = -4 };
struct wide {
  char name[8];
  double weight;
  long tail[6];
};

volatile long seed = -11;
const char* volatile kept;

TRACED int negative(void) { return seed; }
TRACED unsigned char byte(void) { return seed; }
TRACED bool flag(void) { return seed > 0; }
TRACED char letter(void) { return 'l' + seed; }
TRACED enum colour named(void) { return seed + 7; }
TRACED enum colour unnamed(void) { return -seed; }
TRACED void* pointer(void) { return (void*)(seed + 11); }
TRACED void nothing(void) { seed = -11; }
TRACED double scale(double factor, int count) { return factor * count; }
TRACED struct wide widen(long last) { return (struct wide){"box", 1.5, {[5] = last}}; }
TRACED int tail(void) { return negative(); }
TRACED void keep(const char* text) { kept = text; }

TRACED __attribute__((ms_abi)) int foreign(int a, int b) { return a - b; }

TRACED static void overwrite(int lost, int used) {
  lost = 5;
  seed = lost + used;
}

TRACED static int unused_result(int amount) {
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
