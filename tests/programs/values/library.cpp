#include <string>
#include <tuple>
#include <variant>

#define TRACED __attribute__((noinline))

volatile int seed = 1000;

TRACED std::tuple<int, std::string, char> several(int count) { return {count, "text", 'c'}; }

TRACED std::variant<int, std::string> either(int count) {
  if (count > 0) return count;
  return "none";
}

int main() {
  seed = std::get<0>(several(seed));
  const auto first = either(seed);
  const auto second = either(-seed);
  return first == second;
}
