#include "views/match_list.h"

#include <algorithm>

#include "base/text.h"
#include "views/json_writer.h"
#include "views/summary.h"

namespace utrace::views {
namespace {

std::vector<std::uint64_t> distinct_offsets(const trace::ListedFunction& function,
                                            bool only_stepped) {
  std::vector<std::uint64_t> offsets;
  for (const trace::ListedSite& site : function.sites) {
    if ((site.stepped || !only_stepped) && std::ranges::count(offsets, site.offset) == 0)
      offsets.push_back(site.offset);
  }
  return offsets;
}

std::string remarks_on(const trace::ListedFunction& function, bool source_lines) {
  std::string text;
  if (source_lines && !function.file.empty())
    text += fmt::format("  {}:{}", function.file, function.line);
  for (const std::string& alias : function.aliases)
    text += (&alias == function.aliases.data() ? "  also " : ", ") + alias;
  if (function.undercounted) text += "  (undercounted: also inlined)";
  if (!function.reason.empty()) text += "  cannot be probed: " + function.reason;
  return text;
}

}  // namespace

void write_listing_text(Output& output, const trace::Listing& listing, bool source_lines) {
  const std::string* module = nullptr;
  for (const trace::ListedFunction& function : listing.functions) {
    if (module == nullptr || *module != function.module) {
      output.print("# SITES STEPPED  FUNCTION in {}\n", printable(function.module));
    }
    module = &function.module;
    const auto count = [&](bool stepped) {
      return function.sites.empty() ? "-"
                                    : std::to_string(distinct_offsets(function, stepped).size());
    };
    output.print("{:>7} {:>7}  {}\n", count(false), count(true),
                 printable(function.signature + remarks_on(function, source_lines)));
  }
}

void write_listing_json(Output& output, const trace::Listing& listing) {
  write_json_header(output, listing.header);
  JsonWriter json(output);
  trace::Catalog catalog;
  const auto text_or_null = [&](std::string_view key, const std::string& text) {
    text.empty() ? json.key(key).null() : json.key(key).string(text);
  };
  for (const trace::ListedFunction& function : listing.functions) {
    json.begin_line("match")
        .key("name")
        .string(function.name)
        .key("signature")
        .string(function.signature);
    text_or_null("symbol", function.symbol);
    json.key("aliases").strings(function.aliases).key("module").string(function.module);
    text_or_null("file", function.file);
    function.line == 0 ? json.key("line").null() : json.key("line").number(function.line);
    json.key("probeable").boolean(function.reason.empty());
    text_or_null("reason", function.reason);
    json.key("undercounted").boolean(function.undercounted).key("sites").begin_array();
    for (const std::uint64_t offset : distinct_offsets(function, false)) json.number(offset);
    json.end_array().key("probes").begin_array();
    for (const trace::ListedSite& site : function.sites) {
      json.begin_object().key("offset").number(site.offset).key("role").string(site.role);
      json.key("stepped").boolean(site.stepped).end_object();
    }
    json.end_array().end_line();
    if (!function.reason.empty()) catalog.apply(trace::Skipped{function.name, function.reason});
  }
  write_json_summary(output, catalog, {});
}

}  // namespace utrace::views
