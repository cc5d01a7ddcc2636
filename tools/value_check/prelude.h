// The start of each generated C++ program: it prints values in the form that utrace documents.

#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

// Hides a value from the optimiser.
template <class T>
T bb(T value) {
  volatile T hidden = value;
  return hidden;
}

template <class T>
void escape(const T& value) {
  asm volatile("" : : "r"(&value) : "memory");
}

template <class T>
void use(T& value) {
  if constexpr (std::is_scalar_v<T>) {
    bb(value);
  } else {
    T moved(std::move(value));
    escape(moved);
  }
}

template <class T, class... Items>
std::vector<T> vector_of(Items... items) {
  std::vector<T> all;
  (all.push_back(std::move(items)), ...);
  return all;
}

inline void put(const char* text) { std::fputs(text, stdout); }

__attribute__((noinline)) inline void print_digits(unsigned __int128 number) {
  if (number >= 10) print_digits(number / 10);
  std::putchar('0' + number % 10);
}

template <class T>
std::enable_if_t<std::is_integral_v<T>> print(T number) {
  const unsigned __int128 bits = number;
  put(number < 0 ? "-" : "");
  print_digits(number < 0 ? -bits : bits);
}

inline void print(bool flag) { put(flag ? "true" : "false"); }
inline void print(char letter) { std::printf("'%c'", letter); }
inline void print(double number) { std::printf("%g", number); }
inline void print(void* address) { std::printf("%p", address); }
inline void print(std::string_view text) { std::printf("\"%.*s\"", int(text.size()), text.data()); }
inline void print(const char* text) { print(std::string_view(text)); }
inline void print(const std::error_code& code) { std::printf("error_code(%d)", code.value()); }

template <class T>
void print(const std::optional<T>& value);
template <class T>
void print(const std::unique_ptr<T>& value);
template <class T>
void print(const std::shared_ptr<T>& value);
template <class T>
void print(const std::vector<T>& items);
template <class A, class B>
void print(const std::pair<A, B>& value);

template <class T>
void print_held(const T& holder, const char* name, const char* empty) {
  if (!holder) return put(empty);
  std::printf("%s(", name);
  print(*holder);
  put(")");
}

template <class T>
void print_items(const T& items) {
  const char* separator = "";
  put("{");
  for (const auto& item : items) {
    put(std::exchange(separator, ", "));
    print(item);
  }
  put("}");
}

template <class T>
void print(const std::optional<T>& value) {
  print_held(value, "optional", "nullopt");
}

template <class T>
void print(const std::unique_ptr<T>& value) {
  print_held(value, "unique_ptr", "nullptr");
}

template <class T>
void print(const std::shared_ptr<T>& value) {
  print_held(value, "shared_ptr", "nullptr");
}

template <class T>
void print(const std::vector<T>& items) {
  print_items(items);
}

template <class A, class B>
void print(const std::pair<A, B>& value) {
  put("{first = ");
  print(value.first);
  put(", second = ");
  print(value.second);
  put("}");
}

template <class T>
__attribute__((noinline)) void show(const char* function, const char* name, const T& value) {
  std::printf("%s\t%s\t", function, name);
  print(value);
  put("\n");
}
