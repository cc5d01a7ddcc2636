#include <algorithm>

#include "base/text.h"
#include "capture/doctor.h"
#include "capture/run_header.h"
#include "cli/feature.h"
#include "views/doctor_report.h"

namespace utrace::cli {
namespace {

class DoctorCommand : public View {
 public:
  Result<> run_alone(const Request& request, int output_fd) override {
    if (!request.command.empty()) return fail_usage("doctor starts no command: give it -p PID");
    const std::vector<trace::Finding> findings = capture::examine(request.live.capture_options({}));
    views::Output output(output_fd, "the report");
    if (request.style.json) {
      views::write_findings_json(output, capture::new_run_header(), findings);
    } else {
      views::write_findings_text(output, findings);
    }
    UTRACE_TRY(output.status());
    const std::size_t problems =
        std::ranges::count(findings, trace::Finding::Level::problem, &trace::Finding::level);
    if (problems > 0) return fail("{} must be solved before tracing", counted(problems, "problem"));
    return {};
  }
};

}  // namespace

std::unique_ptr<View> make_doctor_command() { return std::make_unique<DoctorCommand>(); }

}  // namespace utrace::cli
