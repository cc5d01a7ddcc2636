#include "names/name.h"

#include "text.h"

namespace utrace::symbolizer {
namespace {

constexpr std::string_view kSignatureChanges[] = {"isra",        "constprop", "part",   "clone",
                                                  "specialized", "argprom",   "argelim"};
constexpr std::string_view kRenamings[] = {"llvm", "lto_priv", "localalias", "__uniq", "cold"};

bool is_number(std::string_view text) {
  return !text.empty() && std::all_of(text.begin(), text.end(), is_digit);
}

}  // namespace

std::string_view cold_part_owner(std::string_view symbol) {
  std::string_view rest = symbol;
  while (!rest.empty() && is_digit(rest.back())) rest.remove_suffix(1);
  const bool is_numbered = rest.size() != symbol.size();
  for (const std::string_view suffix : {is_numbered ? ".cold." : ".cold", ".__part."}) {
    if (rest.ends_with(suffix)) return rest.substr(0, rest.size() - suffix.size());
  }
  return {};
}

std::string_view without_clone_suffix(std::string_view symbol) {
  // Legacy Rust names hold dots of their own, but never one before such a word.
  for (std::size_t dot = symbol.find('.', 1); dot != kNowhere; dot = symbol.find('.', dot + 1)) {
    if (symbol[dot - 1] == '.') continue;
    const std::string_view word = before(symbol.substr(dot + 1), ".");
    if (is_number(word) || is_one_of(word, kSignatureChanges) || is_one_of(word, kRenamings)) {
      return symbol.substr(0, dot);
    }
  }
  return symbol;
}

Name demangle(std::string_view symbol, bool is_go) {
  if (is_go) {
    for (const std::string_view abi : {".abi0", ".abiinternal"}) {
      if (symbol.ends_with(abi)) symbol.remove_suffix(abi.size());
    }
    return {std::string(symbol), Language::go};
  }
  const std::string_view stem = without_clone_suffix(symbol);
  Name name;
  if (stem.size() != symbol.size()) {
    for (const std::string_view word : split(symbol.substr(stem.size()), '.')) {
      name.is_clone |= is_one_of(word, kSignatureChanges);
      name.is_part |= word == "part";
    }
  }
  std::optional<std::string> text;
  if (stem.size() <= kLongestMangledName) {
    if ((text = demangle_rust_legacy(stem)) || (text = demangle_rust_v0(stem))) {
      name.language = Language::rust;
    } else if ((text = demangle_itanium(stem))) {
      name.language = Language::cpp;
    }
  }
  name.text = text ? std::move(*text) : std::string(stem);
  return name;
}

}  // namespace utrace::symbolizer
