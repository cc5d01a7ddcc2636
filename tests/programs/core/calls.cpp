// For each line of input, four new threads each make a known tree of calls.
#include <cstdio>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include "../traced.h"

volatile int ballast = 0;

TRACED long unselected(long value) { return value + ballast + 1000; }

namespace shop {

TRACED int price(int item) { return item * 3 + ballast; }

TRACED __attribute__((cold)) int refuse(int item) { return ballast - item; }

// The rare branch goes to a cold part under g++ -O2.
TRACED int check(int item) {
  if (item % 10 == 9) {
    ballast = ballast * 1;
    return refuse(item) * 2;
  }
  return item + ballast;
}

TRACED int kind(int item) {
  switch (item % 6) {
    case 0: return ballast + 11;
    case 1: return ballast * 3 + 5;
    case 2: return ballast ^ 9;
    case 3: return 40 - ballast;
    case 4: return (ballast | 2) * 7;
    default: return ballast - 1;
  }
}

// Its first instruction is a loop's head when optimised.
TRACED int drain(volatile int* count) {
  do {
    *count = *count - 1;
  } while (*count > 0);
  return *count;
}

TRACED long forward(long value) { return unselected(value * 2); }
TRACED int forward_to_price(int item) { return price(item + 1); }

TRACED long order(int item) {
  volatile int count = 5;
  long total = price(item);
  total += check(item);
  total += kind(item);
  total += drain(&count);
  total += forward(item);
  total += forward_to_price(item);
  return total;
}

}  // namespace shop

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    std::vector<long> sums(4);
    std::vector<std::thread> threads;
    threads.reserve(sums.size());
    for (long& sum : sums) {
      threads.emplace_back([&sum] {
        for (int item = 0; item < 30; ++item) sum += shop::order(item);
      });
    }
    for (std::thread& thread : threads) thread.join();
    std::printf("%ld\n", sums[0] + sums[1] + sums[2] + sums[3]);
    std::fflush(stdout);
  }
}
