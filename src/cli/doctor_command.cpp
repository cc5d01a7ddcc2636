#include "cli/feature.h"

namespace utrace::cli {
namespace {

class DoctorCommand : public View {
 public:
  Result<> run_alone(const Request& request, int output_fd) override {
    return request.live.doctor(request.style.json, output_fd);
  }
};

}  // namespace

std::unique_ptr<View> make_doctor_command() { return std::make_unique<DoctorCommand>(); }

}  // namespace utrace::cli
