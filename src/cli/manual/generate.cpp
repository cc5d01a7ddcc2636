#include "cli/manual/generate.h"

#include <algorithm>

#include "cli/manual/completions.h"
#include "cli/manual/document.h"

namespace utrace::cli {
namespace {

struct Generator {
  std::string_view kind;
  std::string (*write)(const Syntax&);
};

constexpr Generator kGenerators[] = {
    {"man", [](const Syntax& syntax) { return as_man_page(reference(syntax)); }},
    {"markdown", [](const Syntax& syntax) { return as_markdown(reference(syntax)); }},
    {"bash", bash_completions},
    {"zsh", zsh_completions},
    {"fish", fish_completions},
};

}  // namespace

std::vector<std::string> generated_kinds() {
  std::vector<std::string> kinds;
  for (const Generator& generator : kGenerators) kinds.emplace_back(generator.kind);
  return kinds;
}

std::string generate(std::string_view kind) {
  return std::ranges::find(kGenerators, kind, &Generator::kind)->write(describe_syntax());
}

}  // namespace utrace::cli
