#include "cli/feature.h"
#include "views/profile_view.h"
#include "views/stat_columns.h"

namespace utrace::cli {
namespace {

class ProfileCommand : public View {
 public:
  void add_options(Options& options, Request&) override {
    std::vector<std::string> keys;
    for (const views::StatColumn& column : views::stat_columns()) keys.emplace_back(column.key);
    keys.emplace_back("name");
    options.choices("-s,--sort", sort_, keys, "Order by");
    options.choice("--by", by_, {"function", "thread", "caller", "ret"},
                   "Split each function's row");
  }

  Result<> prepare(Request&) override {
    if (by_ == "thread") options_.grouping = analysis::Grouping::thread;
    if (by_ == "caller") options_.grouping = analysis::Grouping::caller;
    if (by_ == "ret") options_ = {.grouping = analysis::Grouping::result, .sort = {"count"}};
    if (!sort_.empty()) options_.sort = sort_;
    return {};
  }

  Result<CallSinkPtr> make_sink(const Run& run) override {
    return views::make_profile_view(run.context, options_);
  }

 private:
  std::vector<std::string> sort_;
  std::string by_;
  views::ProfileOptions options_;
};

}  // namespace

std::unique_ptr<View> make_profile_command() { return std::make_unique<ProfileCommand>(); }

}  // namespace utrace::cli
