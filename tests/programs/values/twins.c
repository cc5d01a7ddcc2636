// Pairs of functions with equal code, for the linker to fold.
#include "../traced.h"

volatile int seed = -1;

TRACED int debt(void) { return seed * 11; }
TRACED unsigned mask(void) { return seed * 11; }

TRACED int left(void) { return seed * 3; }
TRACED int right(void) { return seed * 3; }

int main(void) { return debt() + mask() + left() + right() == 0; }
