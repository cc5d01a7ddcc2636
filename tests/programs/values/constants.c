// Arguments that optimisers turn into constants, and text that the program never reads.
#include <stdio.h>

#include "../traced.h"

// Well past what the kernel maps around a page that is touched.
#define FAR (1 << 22)

static const struct {
  char before[FAR];
  char text[8];
  char endless[128];
  char after[FAR];
} far = {.text = "unread", .endless = {[0 ... 127] = 'x'}};

volatile int seed = 9;
const void* volatile kept;

NOT_INLINED void keep(const char* text) { kept = text; }
NOT_INLINED const char* literal(void) { return far.text + seed - 9; }

NOT_INLINED static int fixed(int a, int b) { return seed * b * 3 + a; }
NOT_INLINED static int raised(int a, int b) {
  a += 2;
  return seed * b * 5 + a;
}
NOT_INLINED static int assigned(int a, int b) {
  a = 5;
  return seed * b + a;
}
NOT_INLINED static int moved(const char* a, int b) { return printf("%s%d\n", a + 1, b); }

int main(void) {
  kept = literal();
  keep(literal());
  keep(far.endless + seed - 9);
  seed = fixed(7, seed) + raised(7, seed) + assigned(seed, seed) + moved("abc", seed);
  return 0;
}
