#include "capture/values/value_planner.h"

namespace utrace::capture {

struct ValuePlanner::State {
  std::vector<capture_program> programs{1};
};

ValuePlanner::ValuePlanner(std::unique_ptr<State> state) : state_(std::move(state)) {}
ValuePlanner::ValuePlanner(ValuePlanner&&) noexcept = default;
ValuePlanner::~ValuePlanner() = default;

Result<ValuePlanner> ValuePlanner::create(const ValueOptions&) {
  return ValuePlanner(std::make_unique<State>());
}

ValuePlan ValuePlanner::plan(const symbolizer::Binary&, const symbolizer::Function&) { return {}; }

CaptureProgramId ValuePlanner::program_at(CaptureProgramId exit_program,
                                          symbolizer::VirtualAddress) {
  return exit_program;
}

const std::vector<capture_program>& ValuePlanner::programs() const { return state_->programs; }

}  // namespace utrace::capture
