#include "elf/symbols.h"

#include <array>
#include <unordered_map>

#include "cursor.h"
#include "names/name.h"
#include "text.h"

namespace utrace::symbolizer {
namespace {

constexpr std::uint16_t kHiddenVersion = 0x8000;

std::optional<Symbol> function_symbol(const Elf64_Sym& entry, Bytes names, const ElfFile& program) {
  const int type = ELF64_ST_TYPE(entry.st_info);
  const VirtualAddress address{entry.st_value};
  if (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) return std::nullopt;
  if (entry.st_shndx == SHN_UNDEF || !program.is_code(address)) return std::nullopt;
  const std::string_view name = string_at(names, entry.st_name);
  // A label without a type may mark data, but LLVM gives cold parts none.
  if (name.empty() || (type == STT_NOTYPE && cold_part_owner(name).empty())) return std::nullopt;
  // mold names each PLT stub.
  if (name.ends_with("$plt") || name.ends_with("$pltgot")) return std::nullopt;
  return Symbol{.name = name,
                .code = {address, entry.st_size},
                .is_local = ELF64_ST_BIND(entry.st_info) == STB_LOCAL,
                .is_ifunc = type == STT_GNU_IFUNC};
}

std::unordered_map<std::uint16_t, std::string_view> version_names(const ElfFile& file,
                                                                  Bytes names) {
  std::unordered_map<std::uint16_t, std::string_view> versions;
  Bytes rest = file.dynamic_table(DT_VERDEF);
  while (const auto definition = read_at<Elf64_Verdef>(rest, 0)) {
    const auto first = read_at<Elf64_Verdaux>(rest, definition->vd_aux);
    if (first && (definition->vd_flags & VER_FLG_BASE) == 0) {
      versions[definition->vd_ndx] = string_at(names, first->vda_name);
    }
    if (definition->vd_next == 0) break;
    rest = slice(rest, definition->vd_next);
  }
  return versions;
}

// Without section headers, only a hash table tells where the symbols end.
std::uint64_t dynamic_symbol_count(const ElfFile& file) {
  if (const Section* section = file.section(".dynsym")) {
    return section->bytes.size() / sizeof(Elf64_Sym);
  }
  if (const auto count = read_at<std::uint32_t>(file.dynamic_table(DT_HASH), 4)) return *count;
  Cursor hash(file.dynamic_table(DT_GNU_HASH));
  const auto [buckets, first, bloom_words, shift] = hash.read<std::array<std::uint32_t, 4>>();
  hash.take(std::uint64_t{bloom_words} * 8);
  std::uint64_t last = 0;
  for_each_record<std::uint32_t>(hash.take(std::uint64_t{buckets} * 4),
                                 [&](std::uint64_t chain) { last = std::max(last, chain); });
  if (last < first) return 0;
  hash.take((last - first) * 4);
  while (hash.ok() && (hash.read<std::uint32_t>() & 1) == 0) ++last;
  return last + 1;
}

std::optional<Elf64_Sym> find_entry(Bytes table, Bytes names, std::string_view name) {
  const std::string terminated = std::string(name) + '\0';
  if (name.empty() || names.size() < terminated.size()) return std::nullopt;
  const std::size_t last_start = names.size() - terminated.size();
  for (std::size_t at = 0; at + sizeof(Elf64_Sym) <= table.size(); at += sizeof(Elf64_Sym)) {
    Elf64_Sym entry;
    std::memcpy(&entry, table.data() + at, sizeof entry);
    if (entry.st_name > last_start) continue;
    // Two bytes rule out all mangled names without a call, so their cache misses overlap.
    const std::uint8_t* text = &names[entry.st_name];
    if (std::memcmp(text, terminated.data(), 2) == 0 &&
        std::memcmp(text, terminated.data(), terminated.size()) == 0) {
      return entry;
    }
  }
  return std::nullopt;
}

}  // namespace

Bytes dynamic_symbols(const ElfFile& file) {
  return slice(file.dynamic_table(DT_SYMTAB), 0, dynamic_symbol_count(file) * sizeof(Elf64_Sym));
}

void read_symtab(const ElfFile& source, const ElfFile& program, std::vector<Symbol>& symbols) {
  const Section* table = source.section(".symtab");
  if (!table) return;
  const Bytes names = source.linked_bytes(*table);
  symbols.reserve(symbols.size() + table->bytes.size() / sizeof(Elf64_Sym));
  std::uint32_t object = 0;
  bool is_from_archive = false;
  for_each_record<Elf64_Sym>(table->bytes, [&](const Elf64_Sym& entry) {
    if (ELF64_ST_TYPE(entry.st_info) == STT_FILE) {
      ++object;
      const std::string_view name = string_at(names, entry.st_name);
      // Link-time optimisation names its partitions like objects.
      is_from_archive = !contains(name, "lto") && !contains(name, "ltrans") &&
                        name != "ld-temp.o" &&
                        (name.ends_with(".o") || name.ends_with(".lo") || name.starts_with("__"));
    }
    auto symbol = function_symbol(entry, names, program);
    if (!symbol) return;
    if (symbol->is_local) symbol->object = object;
    symbol->is_from_archive = symbol->is_local && is_from_archive;
    const std::size_t at = symbol->name.find('@', 1);
    if (at != kNowhere && !contains(symbol->name, "/")) {  // a slash means a Go package's path
      symbol->version = symbol->name.substr(at + 1);
      symbol->is_old_version = !consume(symbol->version, "@");
      symbol->name = symbol->name.substr(0, at);
    }
    symbols.push_back(*symbol);
  });
}

void read_dynsym(const ElfFile& program, std::vector<Symbol>& symbols) {
  const Bytes names = program.dynamic_table(DT_STRTAB);
  const Bytes table = dynamic_symbols(program);
  const auto versions = version_names(program, names);
  Cursor version_indexes(program.dynamic_table(DT_VERSYM));
  for_each_record<Elf64_Sym>(table, [&](const Elf64_Sym& entry) {
    const auto index = version_indexes.read<std::uint16_t>();
    auto symbol = function_symbol(entry, names, program);
    if (!symbol) return;
    if (const auto found = versions.find(index & ~kHiddenVersion); found != versions.end()) {
      symbol->version = found->second;
      symbol->is_old_version = (index & kHiddenVersion) != 0;
    }
    symbols.push_back(*symbol);
  });
}

std::size_t count_exported_functions(const ElfFile& program) {
  std::size_t count = 0;
  for_each_record<Elf64_Sym>(dynamic_symbols(program), [&](const Elf64_Sym& entry) {
    const int type = ELF64_ST_TYPE(entry.st_info);
    count += entry.st_shndx != SHN_UNDEF && (type == STT_FUNC || type == STT_GNU_IFUNC);
  });
  return count;
}

std::optional<Elf64_Sym> find_symbol(const ElfFile& file, std::string_view name) {
  const auto dynamic = find_entry(dynamic_symbols(file), file.dynamic_table(DT_STRTAB), name);
  const Section* table = file.section(".symtab");
  return dynamic || !table ? dynamic : find_entry(table->bytes, file.linked_bytes(*table), name);
}

}  // namespace utrace::symbolizer
