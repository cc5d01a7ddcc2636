#include <string>
#include <tuple>
#include <variant>

#include "../traced.h"

volatile int seed = 1000;

NOT_INLINED std::tuple<int, std::string, char> several(int count) { return {count, "text", 'c'}; }

NOT_INLINED std::variant<int, std::string> either(int count) {
  if (count > 0) return count;
  return "none";
}

int main() {
  seed = std::get<0>(several(seed));
  const auto first = either(seed);
  const auto second = either(-seed);
  return first == second;
}
