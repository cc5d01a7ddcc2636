// Own code among the standard library's templates: overloads, operators, a lambda and inlining.

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "../traced.h"

namespace store {

volatile int noise = 1;

struct Money {
  int cents;
  NOT_INLINED Money operator+(Money other) const { return {cents + other.cents + noise}; }
  NOT_INLINED Money operator*(int factor) const { return {cents * factor + noise}; }
  NOT_INLINED int operator[](int digit) const { return (cents >> digit) + noise; }
};

NOT_INLINED int add(int a, int b) { return a + b + noise; }
NOT_INLINED int add(const char* text) { return text[0] + noise; }
NOT_INLINED std::string label(int number) { return std::string(number + noise, '*'); }

template <class T>
NOT_INLINED T twice(T value) {
  return value * 2 + noise;
}

__attribute__((always_inline)) inline int everywhere(int value) { return value * noise + 3; }
__attribute__((always_inline)) inline int in_places(int value) {
  noise = 1;
  return value + 5;
}
int (*volatile by_pointer)(int) = in_places;

NOT_INLINED int checkout(int value) {
  return everywhere(value) + in_places(value) + by_pointer(value);
}

}  // namespace store

namespace {
NOT_INLINED int hidden(int value) { return value - store::noise; }
}  // namespace

int main(int argc, char**) {
  using namespace store;
  std::vector<int> prices(argc + 2, 7);
  std::sort(prices.begin(), prices.end(), [](int a, int b) { return a > b; });
  const Money sum = (Money{argc} + Money{prices[0]}) * argc;
  std::printf("%d %d %d %s\n", sum[argc], add(argc, argc), add(argc > 5 ? "x" : "y"),
              label(argc).c_str());
  std::printf("%ld %d %d\n", twice<long>(argc), checkout(argc), hidden(argc));
}
