#include "capture/values/program_builder.h"

#include <algorithm>

namespace utrace::capture {

static_assert(trace::kCopyLengthShift == CAPTURE_LENGTH_SHIFT);
static_assert(trace::kCopyTagShift == CAPTURE_TAG_SHIFT);
static_assert(trace::kLongestCopy == CAPTURE_LARGE_COPY);
static_assert(static_cast<int>(ValueRegister::sp) == CAPTURE_STACK_POINTER);
static_assert(sizeof(capture_step) == 32);

std::optional<OutputOffset> ProgramBuilder::add(capture_step step, trace::CopyKind kind,
                                                std::uint32_t slack) {
  const std::uint32_t data = used_ + CAPTURE_LABEL_SIZE;
  if (program_.step_count == CAPTURE_MAX_STEPS || data + slack > CAPTURE_MAX_SIZE) {
    overflowed_ = true;
    return std::nullopt;
  }
  const std::uint32_t room = (step.size + 7) / 8 * 8;
  step.at = used_;
  step.tag = trace::copy_tag(kind, room);
  program_.steps[program_.step_count++] = step;
  program_.size = std::max(program_.size, data + slack);
  used_ = data + room;
  return data;
}

std::optional<OutputOffset> ProgramBuilder::copy_register(std::uint8_t source) {
  if (const auto found = registers_.find(source); found != registers_.end()) return found->second;
  const auto at =
      add({.needs_at = CAPTURE_NOWHERE, .operation = CAPTURE_REGISTER, .source = source, .size = 8},
          trace::CopyKind::in_register, 8);
  if (at) registers_[source] = *at;
  return at;
}

std::optional<OutputOffset> ProgramBuilder::copy(const Copy& copy) {
  const std::uint32_t slack = copy.size <= CAPTURE_SMALL_COPY    ? CAPTURE_SMALL_COPY
                              : copy.size <= CAPTURE_MEDIUM_COPY ? CAPTURE_MEDIUM_COPY
                                                                 : CAPTURE_LARGE_COPY;
  return add({.operand = static_cast<std::uint64_t>(copy.displacement),
              .span = copy.item_size,
              .needs_at = copy.needs,
              .base_at = copy.base,
              .other_at = copy.other,
              .operation = static_cast<std::uint8_t>(copy.operation),
              .size = static_cast<std::uint8_t>(copy.size),
              .bits = copy.other_bits},
             copy.operation == CAPTURE_STRING ? trace::CopyKind::c_string : copy.kind, slack);
}

std::optional<OutputOffset> ProgramBuilder::test(OutputOffset word, std::uint8_t bits,
                                                 std::uint64_t low, std::uint64_t span,
                                                 OutputOffset needs) {
  const auto data = add({.operand = low,
                         .span = span,
                         .needs_at = needs,
                         .base_at = word,
                         .operation = CAPTURE_TEST,
                         .bits = bits},
                        trace::CopyKind::control, 0);
  return data ? std::optional<OutputOffset>(*data - CAPTURE_LABEL_SIZE) : std::nullopt;
}

void ProgramBuilder::remember(OutputOffset word, capture_source as) {
  add({.needs_at = CAPTURE_NOWHERE,
       .base_at = word,
       .operation = CAPTURE_REMEMBER,
       .source = static_cast<std::uint8_t>(as)},
      trace::CopyKind::control, 0);
}

}  // namespace utrace::capture
