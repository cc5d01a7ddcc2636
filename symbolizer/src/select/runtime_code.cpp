#include "select/runtime_code.h"

#include <algorithm>
#include "cursor.h"
#include "text.h"

namespace utrace::symbolizer {
namespace {

constexpr std::string_view kStartUpFunctions[] = {"_start",
                                                  "_start_c",
                                                  "_init",
                                                  "_fini",
                                                  "frame_dummy",
                                                  "call_weak_fn",
                                                  "register_tm_clones",
                                                  "deregister_tm_clones",
                                                  "atexit",
                                                  "at_quick_exit",
                                                  "pthread_atfork",
                                                  "_dl_relocate_static_pie"};
constexpr std::string_view kGeneratedPrefixes[] = {"_GLOBAL__",
                                                   "__do_global_",
                                                   "__cxx_global_",
                                                   "__clang_",
                                                   "__tls_init",
                                                   "__tcf_",
                                                   "_sub_I_",
                                                   "__x86.",
                                                   "__x86_",
                                                   "__libc_csu_",
                                                   "_ZT",
                                                   "_ZGT",
                                                   "_ZL41__static_init",
                                                   "_Z41__static_init"};
constexpr std::string_view kRuntimePrefixes[] = {
    "std::", "operator new", "operator delete",
    "(anonymous namespace)::pool::", "(anonymous namespace)::itanium_demangle::"};
// Of std::, and of the namespaces that begin with two underscores.
constexpr std::string_view kMangledRuntimePrefixes[] = {
    "_ZS",    "_ZNS",          "_ZNKS",          "_ZZNS",
    "_ZZNKS", "_ZN9__gnu_cxx", "_ZNK9__gnu_cxx", "_ZN10__cxxabiv1"};
constexpr std::string_view kStandardCrates[] = {
    "core",        "alloc",        "std",           "std_detect", "__rustc", "compiler_builtins",
    "panic_abort", "panic_unwind", "unwind",        "proc_macro", "test",    "hashbrown",
    "addr2line",   "adler",        "adler2",        "gimli",      "libc",    "memchr",
    "miniz_oxide", "object",       "rustc_demangle"};
constexpr std::string_view kLibcInternals[] = {
    "call_fini", "__libc_",   "__init_",   "_IO_",      "_dl_",     "__cxa_",
    "__gxx_",    "_Unwind_",  "__errno_",  "__assert_", "__ctype_", "__stack_chk_",
    "__stdio_",  "__isoc99_", "__isalpha", "__isdigit"};
// glibc's functions that the linker moves ahead of the program's, as cold or start-up code.
constexpr std::string_view kEarlyLibcFunctions[] = {"abort", "init_cacheinfo", "exit"};

bool is_surely_libc(const Symbol& symbol) {
  return symbol.is_from_archive || starts_with_any(symbol.name, kLibcInternals);
}

// For "serde_json-1.0.1", "serde_json".
std::string crate_in_folder(std::string_view folder) {
  for (std::size_t dash = folder.find('-'); dash != kNowhere; dash = folder.find('-', dash + 1)) {
    const std::string_view first = before(folder.substr(dash + 1), "-");
    const bool is_version = !first.empty() && is_digit(first[0]) && contains(first, ".");
    const bool is_hash =
        first.size() == 16 && first.find_first_not_of("0123456789abcdef") == kNowhere;
    if (is_version || is_hash) folder = folder.substr(0, dash);
  }
  std::string crate(folder);
  std::ranges::replace(crate, '-', '_');
  return crate;
}

// `path` starts inside a registry's folder. Text runs on after it, as Rust ends no string.
void add_crates_in(std::string_view path, std::unordered_set<std::string>& crates) {
  constexpr std::size_t kLongestPackagePath = 200;
  path = path.substr(0, kLongestPackagePath);
  const std::size_t sources = path.find("/src/");
  if (sources == kNowhere || contains(path.substr(0, sources), ".rs")) return;
  // A git checkout is REPOSITORY/COMMIT, with the package at its top or in a folder below.
  const std::string_view package = path.substr(0, sources);
  crates.insert(crate_in_folder(before(package, "/")));
  crates.insert(crate_in_folder(after_last(package, "/")));
}

}  // namespace

bool is_compiler_made(std::string_view symbol) {
  return is_one_of(symbol, kStartUpFunctions) || starts_with_any(symbol, kGeneratedPrefixes);
}

bool has_runtime_name(const Name& name) {
  const std::string_view text = name.text;
  if (is_still_mangled(name)) return starts_with_any(text, kMangledRuntimePrefixes);
  const bool is_reserved =
      text.size() > 1 && text[0] == '_' && (text[1] == '_' || (text[1] >= 'A' && text[1] <= 'Z'));
  return is_reserved || starts_with_any(text, kRuntimePrefixes);
}

bool is_prebuilt_crate(std::string_view crate) { return is_one_of(crate, kStandardCrates); }

std::unordered_set<std::string> foreign_crates(const ElfFile& file) {
  std::unordered_set<std::string> crates;
  for (const std::string_view crate : kStandardCrates) crates.emplace(crate);
  const std::string_view text = as_text(file.section_bytes(".rodata"));
  for (const std::string_view mark :
       {"/registry/src/", "/share/cargo/registry/", "/git/checkouts/", "vendor/", "/rust/deps/"}) {
    for (std::size_t at = text.find(mark); at != kNowhere; at = text.find(mark, at + 1)) {
      add_crates_in(text.substr(at + mark.size()), crates);
    }
  }
  return crates;
}

// One of these turns main's result into the exit status. They are too small to outlive inlining.
bool is_unoptimised_rust(const SymbolTable& symbols) {
  constexpr std::string_view kTrivialFunctions[] = {
      "<() as std::process::Termination>::report",
      "<std::process::ExitCode as std::process::Termination>::report"};
  return std::ranges::any_of(symbols.functions(), [&](const Symbol& symbol) {
    return contains(symbol.name, "Termination") &&
           is_one_of(demangle(symbol.name).text, kTrivialFunctions);
  });
}

StaticRuntime::StaticRuntime(const ElfFile& file, const SymbolTable& symbols) {
  const Symbol* main = file.dynamic_value(DT_NEEDED) ? nullptr : symbols.named("main");
  if (!main) return;
  const Symbol* start_up = symbols.named("frame_dummy");
  ordinary_code_ = start_up ? start_up->code.start : main->code.start;
  for (const Symbol& symbol : symbols.functions()) {
    const VirtualAddress address = symbol.code.start;
    if (address <= ordinary_code_) continue;
    if (address > main->code.start) {
      if (!after_main_ && is_surely_libc(symbol)) after_main_ = address;
    } else if (before_main_ && (is_surely_libc(symbol) || symbol.name.starts_with("__"))) {
      before_main_->size = raw(address) - raw(before_main_->start) + 1;
    } else if (is_surely_libc(symbol)) {
      before_main_ = CodeRange{address, 1};
    }
  }
}

bool StaticRuntime::contains(const Symbol& symbol) const {
  const VirtualAddress address = symbol.code.start;
  if (after_main_ && address >= *after_main_) return true;
  if (before_main_ && before_main_->contains(address)) return true;
  return address < ordinary_code_ &&
         (is_surely_libc(symbol) || is_one_of(symbol.name, kEarlyLibcFunctions));
}

}  // namespace utrace::symbolizer
