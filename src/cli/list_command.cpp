#include "cli/feature.h"

namespace utrace::cli {
namespace {

class ListCommand : public View {
 public:
  void add_options(Options& options, Request&) override {
    options.text("FILE", "FILE", file_, "A program or a library");
  }

  Result<> run_alone(const Request& request, int output_fd) override {
    return request.live.list(file_, request.command, request.style.json, output_fd);
  }

 private:
  std::string file_;
};

}  // namespace

std::unique_ptr<View> make_list_command() { return std::make_unique<ListCommand>(); }

}  // namespace utrace::cli
