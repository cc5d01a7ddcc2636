#include <fnmatch.h>

#include <algorithm>

#include "capture/search.h"
#include "symbolizer/selection.h"

namespace utrace::capture {
namespace {

bool names_module(const std::string& glob, const ProgramFile& file) {
  const std::string base = file.name.substr(file.name.rfind('/') + 1);
  return fnmatch(glob.c_str(), base.c_str(), 0) == 0 ||
         fnmatch(glob.c_str(), file.name.c_str(), 0) == 0;
}

}  // namespace

struct FunctionSearch::State {
  SearchOptions options;
  symbolizer::Query query;
};

bool SearchResult::empty() const {
  return std::ranges::all_of(
      files, [](const FileMatches& file) { return file.matches.empty() && file.skipped.empty(); });
}

FunctionSearch::FunctionSearch(std::unique_ptr<State> state) : state_(std::move(state)) {}
FunctionSearch::FunctionSearch(FunctionSearch&&) noexcept = default;
FunctionSearch::~FunctionSearch() = default;

Result<FunctionSearch> FunctionSearch::create(SearchOptions options) {
  auto state = std::make_unique<State>();
  const auto mode = UTRACE_TRY(symbolizer::parse_match_mode(options.match));
  state->query.include = UTRACE_TRY(symbolizer::Patterns::create(options.include, mode));
  state->query.exclude = UTRACE_TRY(symbolizer::Patterns::create(options.exclude, mode));
  state->options = std::move(options);
  return FunctionSearch(std::move(state));
}

Result<SearchResult> FunctionSearch::run(const std::vector<ProgramFile>& files) const {
  const auto& modules = state_->options.modules;
  SearchResult result;
  for (std::size_t index = 0; index < files.size(); ++index) {
    const ProgramFile& file = files[index];
    const auto names_it = [&](const std::string& glob) { return names_module(glob, file); };
    if (modules.empty() ? !file.is_executable : std::ranges::none_of(modules, names_it)) continue;
    auto binary = std::make_shared<const symbolizer::Binary>(UTRACE_TRY(
        symbolizer::Binary::open(file.open_path, {.name = file.name, .root = file.root})));
    auto selection = UTRACE_TRY(symbolizer::select_functions(*binary, state_->query));
    FileMatches& found = result.files.emplace_back(FileMatches{index, binary});
    for (auto& chosen : selection.functions) {
      found.matches.push_back({std::move(chosen.function), chosen.named_exactly});
    }
  }
  return result;
}

Error FunctionSearch::explain_no_match(const std::vector<ProgramFile>&) const {
  return {"no function matches; `utrace list -F '*'` shows them all"};
}

bool FunctionSearch::awaits_module(const std::vector<ProgramFile>& files) const {
  return std::ranges::any_of(state_->options.modules, [&](const std::string& glob) {
    return std::ranges::none_of(files,
                                [&](const ProgramFile& file) { return names_module(glob, file); });
  });
}

}  // namespace utrace::capture
