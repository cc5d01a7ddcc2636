// A small service to trace: two workers take orders until it is ended. shop.rs is the same in Rust.
#include <chrono>
#include <thread>

// A real service's functions are too large to be inlined and folded; these have to be told.
#ifdef __clang__
#define SERVICE __attribute__((noinline))
#else
#define SERVICE __attribute__((noipa))
#endif

namespace shop {

enum class Payment { accepted, declined };

namespace cart {

SERVICE int price(int item) { return 700 * (1 + item % 4); }

SERVICE int total(int order) {
  int cents = 0;
  for (int item = 0; item <= order % 2; ++item) cents += price(order + item);
  return cents;
}

}  // namespace cart

namespace pay {

SERVICE Payment charge(int cents) {
  std::this_thread::sleep_for(std::chrono::microseconds(cents / 10));
  return cents > 3500 || cents == 2100 ? Payment::declined : Payment::accepted;
}

}  // namespace pay

SERVICE bool checkout(int order) { return pay::charge(cart::total(order)) == Payment::accepted; }

}  // namespace shop

int main() {
  const auto serve = [](int first_order) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100 * first_order));
    for (int order = first_order;; order = (order + 1) % 1000) {
      shop::checkout(order);
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
    }
  };
  const std::thread second(serve, 1);
  serve(0);
}
