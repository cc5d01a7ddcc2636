#include "views/graph_view.h"

#include "analysis/inline_chains.h"
#include "analysis/merged_tree.h"
#include "base/text.h"
#include "base/units.h"
#include "views/call_json.h"
#include "views/stat_columns.h"

namespace utrace::views {
namespace {

class GraphView : public analysis::MergedTree {
 public:
  GraphView(const Context& context, GraphOptions options)
      : context_(context), options_(std::move(options)) {}

  Result<> finish() override {
    if (!options_.callers) return write(*this);
    std::vector<bool> wanted;
    for (const trace::FunctionInfo& function : context_.catalog.functions()) {
      wanted.push_back(!options_.callers_of || options_.callers_of(function));
    }
    return write(inverted([&](trace::FunctionId id) { return id < wanted.size() && wanted[id]; }));
  }

 private:
  Result<> write(const MergedTree& tree) const {
    context_.style.json ? write_json(tree) : write_text(tree);
    if (tree.unplaced_calls() != 0) {
      context_.note(
          fmt::format("the graph is full, and lacks the paths of {}; narrow it with -G or -D",
                      counted(tree.unplaced_calls(), "call")));
    }
    return {};
  }

  void write_text(const MergedTree& tree) const {
    context_.output.write("#     TOTAL        SELF     COUNT    ERRORS  FUNCTION\n");
    for (const NodeId id : tree.depth_first()) {
      const Node& node = tree.nodes()[id];
      // Among callers, every row has the numbers of the function at the top.
      const bool implied = trace::Catalog::is_implied(node.function) && !options_.callers;
      const auto time = [&](std::uint64_t ns) {
        return implied || (ns == 0 && node.counts.timed() == 0) ? "-" : format_duration(ns);
      };
      const auto count = [&](std::uint64_t calls) { return implied ? "-" : std::to_string(calls); };
      context_.output.print(
          "{:>11} {:>11} {:>9} {:>9}  {:{}}{}{}{}{}\n", time(node.total_ns), time(node.self_ns),
          count(node.counts.calls), count(node.counts.errors), "", indentation(node.depth),
          options_.callers && node.depth > 0 ? "<- " : "",
          marked_name(context_.catalog, node.function), implied ? "" : outcome_suffix(node.counts),
          source_suffix(context_, node.function));
    }
  }

  void write_json(const MergedTree& tree) const {
    JsonWriter json(context_.output);
    for (const NodeId id : tree.depth_first()) {
      const Node& node = tree.nodes()[id];
      json.begin_line("node").key("id").number(id).key("parent_id");
      node.parent == kRoot ? json.null() : json.number(node.parent);
      write_function_fields(json.key("depth").number(node.depth), context_.catalog, node.function);
      json.key("count").number(node.counts.calls).key("total_ns").number(node.total_ns);
      json.key("self_ns").number(node.self_ns).key("errors").number(node.counts.errors);
      write_outcome_fields(json, node.counts);
      json.end_line();
    }
  }

  const Context& context_;
  GraphOptions options_;
};

}  // namespace

std::unique_ptr<analysis::CallSink> make_graph_view(const Context& context, GraphOptions options) {
  auto view = std::make_unique<GraphView>(context, std::move(options));
  if (context.style.json) return view;
  return analysis::with_inline_chains(context.catalog, std::move(view));
}

}  // namespace utrace::views
