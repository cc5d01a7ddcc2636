// Everything in `shop` but `serve`, `log`, `check` and one use of `audit` is inlined.
#include <unistd.h>

#include <cstdio>
#include <stdexcept>

#define INLINED [[gnu::always_inline]] inline

namespace shop {

volatile long logged;

[[gnu::noinline]] void log(long value) { logged = logged + value; }

[[gnu::noinline]] void check(long order) {
  if (order % 5 == 0) throw std::runtime_error("declined");
}

INLINED long tax(long cents) { return cents * logged / 100; }

INLINED void reload(long order) {
  if (order == 7) usleep(30'000);
  log(order);
}

INLINED void price(long order) {
  reload(order);
  log(tax(order));
}

INLINED void charge(long order) {
  check(order);
  log(2);
}

INLINED bool retry(long order) {
  try {
    check(order);
  } catch (const std::exception&) {
    log(3);
    return false;
  }
  return true;
}

INLINED void audit(long order) {
  log(order);
  log(4);
}

void (*volatile audit_later)(long) = audit;

[[gnu::noinline]] long serve(long order) {
  price(order);
  audit(order);
  try {
    charge(order);
  } catch (const std::exception&) {
    log(5);
  }
  log(retry(order));
  return logged;
}

}  // namespace shop

int main() {
  for (long order = 1; order <= 10; ++order) {
    shop::serve(order);
    shop::audit_later(order);
  }
  std::printf("%ld\n", shop::logged);
}
