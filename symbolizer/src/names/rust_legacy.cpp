// Rust's legacy mangling: a C++ nested name whose last part is a hash, with its own escapes.

#include <charconv>
#include <utility>

#include "names/name.h"
#include "text.h"

namespace utrace::symbolizer {
namespace {

constexpr std::size_t kHashSuffixSize = 20;  // "17h", 16 hex digits, "E"
constexpr std::pair<std::string_view, char> kRustEscapes[] = {{"LT", '<'}, {"GT", '>'}, {"RF", '&'},
                                                              {"BP", '*'}, {"LP", '('}, {"RP", ')'},
                                                              {"C", ','},  {"SP", '@'}};

void append_utf8(std::uint32_t code, std::string& out) {
  const int trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  constexpr std::uint8_t kLeads[] = {0, 0xc0, 0xe0, 0xf0};
  out += static_cast<char>(kLeads[trailing] | code >> 6 * trailing);
  for (int byte = trailing; byte-- > 0;) out += static_cast<char>(0x80 | (code >> 6 * byte & 0x3f));
}

// `escape` is what stands between two dollar signs.
bool append_escape(std::string_view escape, std::string& out) {
  for (const auto& [code, character] : kRustEscapes) {
    if (escape != code) continue;
    out += character;
    return true;
  }
  std::uint32_t code = 0;
  if (!consume(escape, "u") ||
      std::from_chars(escape.begin(), escape.end(), code, 16).ptr != escape.end()) {
    return false;
  }
  if (code == 0 || code > 0x10ffff) return false;
  append_utf8(code, out);
  return true;
}

void append_identifier(std::string_view text, std::string& out) {
  if (text.starts_with("_$")) text.remove_prefix(1);
  while (!text.empty()) {
    const std::size_t end = text[0] == '$' ? text.find('$', 1) : kNowhere;
    if (end != kNowhere && append_escape(text.substr(1, end - 1), out)) {
      text.remove_prefix(end + 1);
    } else if (consume(text, "..")) {
      out += "::";
    } else if (consume(text, ".$GT$")) {
      out += "->";
    } else {
      out += text[0];
      text.remove_prefix(1);
    }
  }
}

}  // namespace

std::optional<std::string> demangle_rust_legacy(std::string_view symbol) {
  if (!consume(symbol, "_ZN") || symbol.size() <= kHashSuffixSize) return std::nullopt;
  std::string_view hash = symbol.substr(symbol.size() - kHashSuffixSize);
  if (!consume(hash, "17h") || hash.find_first_not_of("0123456789abcdef") != 16 ||
      !hash.ends_with('E')) {
    return std::nullopt;
  }
  symbol.remove_suffix(kHashSuffixSize);

  std::string name;
  while (!symbol.empty()) {
    std::size_t length = 0;
    symbol = {std::from_chars(symbol.begin(), symbol.end(), length).ptr, symbol.end()};
    if (length == 0 || length > symbol.size()) return std::nullopt;
    if (!name.empty()) name += "::";
    append_identifier(symbol.substr(0, length), name);
    symbol.remove_prefix(length);
  }
  return name;
}

}  // namespace utrace::symbolizer
