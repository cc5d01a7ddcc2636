#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "symbolizer/address.h"

namespace utrace::symbolizer {

enum class Language : std::uint8_t { c, cpp, rust, go };

struct SourceLine {
  std::string file;  // empty where unknown
  std::uint32_t line = 0;
};

struct Future;

// One body of machine code, however many names it has.
struct Function {
  std::string name;    // qualified, without return type, parameters or Rust hash
  std::string symbol;  // as the linker saw it
  std::vector<std::string> aliases;
  Language language = Language::c;
  CodeRange code;                     // of size 0 where neither a symbol nor an FDE gives one
  std::vector<CodeRange> cold_parts;  // those that symbols name
  bool is_clone = false;              // an optimiser changed its signature
  bool is_local = false;              // only its own unit calls it, so its ABI is not fixed
  bool is_async_body = false;         // the poll function of a Rust async fn
  bool is_go_assembly = false;        // not on Go's register ABI: r14 may hold anything
  // For a `.part` clone: the function that holds its first lines. A call from there is no new call.
  std::optional<VirtualAddress> continues;
  std::shared_ptr<const Future> future;  // that it polls or drops: see Query::futures
};

}  // namespace utrace::symbolizer
