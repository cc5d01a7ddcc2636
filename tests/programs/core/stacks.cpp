// Does to its stack whatever its argument names, and prints what came of it.
#include <execinfo.h>
#include <pthread.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <map>
#include <string>
#include <thread>

#include "../traced.h"

volatile int ballast = 0;
std::jmp_buf landing;
ucontext_t scheduler;
std::array<ucontext_t, 2> fibers;
void (*deed)();

namespace shop {

TRACED int leaf(int value) { return value + ballast; }

TRACED int inner() {
  deed();
  return ballast + 1;
}

TRACED int outer() { return inner() + 1; }

TRACED int rethrow() {
  try {
    return outer() + 1;
  } catch (int) {
    leaf(0);
    throw;
  }
}

TRACED int recurse(int levels) {
  if (levels == 1) return 1;
  const int below = recurse(levels - 1);
  return below + 1 + ballast;
}

TRACED int yield_from(int fiber) {
  swapcontext(&fibers[fiber], &scheduler);
  return leaf(fiber) + 10;
}

TRACED int on_signal() { return leaf(7) + 1; }

}  // namespace shop

namespace {

void exceptions() {
  deed = [] { throw 5; };
  for (int round = 0; round < 100; ++round) {
    try {
      shop::rethrow();
    } catch (int value) {
      if (round == 0) usleep(300'000);
      std::printf("%d", shop::leaf(value));
    }
  }
}

void jumps() {
  deed = [] { std::longjmp(landing, 1); };
  for (volatile int round = 0; round < 1000; round = round + 1) {
    if (setjmp(landing) == 0) shop::outer();
    if (round == 0) usleep(300'000);
  }
  std::printf("%d", shop::leaf(1));
}

void backtraces() {
  deed = [] {
    std::array<void*, 32> frames{};
    std::printf("%d frames ", backtrace(frames.data(), frames.size()));
  };
  std::printf("%d", shop::outer());
}

// The fibers' stacks are neighbours, and the second goes on in another thread.
void contexts() {
  static std::array<std::array<char, 32768>, 2> stacks;
  void (*body)(int) = [](int fiber) { std::printf("%d ", shop::yield_from(fiber)); };
  for (int fiber = 0; fiber < 2; ++fiber) {
    getcontext(&fibers[fiber]);
    fibers[fiber].uc_stack = {stacks[fiber].data(), 0, stacks[fiber].size()};
    fibers[fiber].uc_link = &scheduler;
    makecontext(&fibers[fiber], reinterpret_cast<void (*)()>(body), 1, fiber);
    swapcontext(&scheduler, &fibers[fiber]);
  }
  shop::leaf(100);
  swapcontext(&scheduler, &fibers[0]);
  std::thread([] { swapcontext(&scheduler, &fibers[1]); }).join();
}

// Once on the thread's own stack, and once on a signal stack that lies above it.
void signals() {
  std::array<char, 65536> memory{};
  const stack_t stack{memory.data(), 0, memory.size()};
  sigaltstack(&stack, nullptr);
  deed = [] { raise(SIGUSR1); };
  for (const int flags : {0, SA_ONSTACK}) {
    struct sigaction action {};
    action.sa_handler = [](int) { ballast = shop::on_signal() - 8; };
    action.sa_flags = flags;
    sigaction(SIGUSR1, &action, nullptr);
    std::printf("%d ", shop::outer());
  }
}

void thread_exit() {
  deed = [] { pthread_exit(nullptr); };
  std::thread(shop::outer).join();
  std::printf("%d", shop::leaf(2));
}

}  // namespace

int main(int, char** argv) {
  const std::map<std::string, void (*)()> deeds = {
      {"exceptions", exceptions},
      {"longjmp", jumps},
      {"backtrace", backtraces},
      {"swapcontext", contexts},
      {"signals", signals},
      {"pthread_exit", thread_exit},
      {"recursion", [] { std::printf("%d", shop::recurse(1000)); }}};
  deeds.at(argv[1])();
  std::puts("");
  return 7;
}
