#include "cli/name_filter.h"

#include "analysis/call_stage.h"

namespace utrace::cli {
namespace {

class UnmatchedNotes : public analysis::CallStage {
 public:
  UnmatchedNotes(CallSinkPtr next, std::vector<NameFilter> filters, const trace::Catalog& catalog,
                 std::function<void(std::string_view)> note)
      : CallStage(*next),
        owned_(std::move(next)),
        filters_(std::move(filters)),
        catalog_(catalog),
        note_(std::move(note)) {}

  void on_event(const trace::Event& event) override {
    next().on_event(event);
    if (!std::holds_alternative<trace::Tick>(event) || catalog_.functions().empty()) return;
    for (const NameFilter& filter : std::exchange(filters_, {})) {
      for (const std::string& text : filter.unmatched_notes(catalog_)) note_(text);
    }
  }

 private:
  CallSinkPtr owned_;
  std::vector<NameFilter> filters_;
  const trace::Catalog& catalog_;
  std::function<void(std::string_view)> note_;
};

}  // namespace

Result<NameFilter> NameFilter::create(std::string option, const std::vector<std::string>& patterns,
                                      const Request& request) {
  const symbolizer::MatchMode mode = UTRACE_TRY(symbolizer::parse_match_mode(request.live.match()));
  NameFilter filter;
  filter.option_ = std::move(option);
  filter.patterns_ = UTRACE_TRY(symbolizer::Patterns::create(patterns, mode));
  return filter;
}

std::vector<std::size_t> NameFilter::matching(const trace::FunctionInfo& function) const {
  if (empty()) return {};
  std::vector<std::size_t> indexes = patterns_.matching(
      {function.name, function.symbol, {}, function.kind == trace::FunctionKind::poll});
  for (const std::string& alias : function.aliases) {
    for (const std::size_t index : patterns_.matching({.name = alias})) indexes.push_back(index);
  }
  return indexes;
}

std::vector<std::string> NameFilter::unmatched_notes(const trace::Catalog& catalog) const {
  std::vector<bool> matched(patterns_.size());
  for (const trace::FunctionInfo& function : catalog.functions()) {
    for (const std::size_t index : matching(function)) matched[index] = true;
  }
  std::vector<std::string> notes;
  for (std::size_t index = 0; index < matched.size(); ++index) {
    if (matched[index]) continue;
    notes.push_back(
        fmt::format("{} '{}' matches no traced function; a pattern must match the whole name",
                    option_, patterns_.text(index)));
  }
  return notes;
}

CallSinkPtr with_unmatched_notes(CallSinkPtr next, std::vector<NameFilter> filters,
                                 const trace::Catalog& catalog,
                                 std::function<void(std::string_view)> note) {
  return std::make_unique<UnmatchedNotes>(std::move(next), std::move(filters), catalog,
                                          std::move(note));
}

}  // namespace utrace::cli
