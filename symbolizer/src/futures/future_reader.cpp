#include "futures/future_reader.h"

#include <set>

#include "arm64/placement.h"
#include "dwarf/dies.h"
#include "text.h"
#include "types/placement.h"

namespace utrace::symbolizer {
namespace {

constexpr std::size_t kMostNestedFutures = 1024;
constexpr std::size_t kMostFutureArguments = 32;

std::vector<ValueLayout> future_arguments(std::span<const types::Field> fields,
                                          const FutureLayout& layout) {
  ValueLayouts layouts;
  for (const types::Field& field : fields.first(std::min(fields.size(), kMostFutureArguments))) {
    ValueLayout& argument = layouts.arguments.emplace_back(
        ValueLayout{std::string(field.name), read_type(field.declared, types::Syntax::rust)});
    if (const std::uint64_t size = field.type.size().value_or(0)) {
      argument.pieces = {types::in_memory(size, layout.address,
                                          {static_cast<int>(layout.displacement + field.offset)})};
    }
  }
  return layouts.valid() ? layouts.arguments : std::vector<ValueLayout>();
}

bool is_tokio_task(types::Die type) { return type.name().starts_with("Core<"); }

struct NestedFuture {
  FutureType type;
  const InlinedFuture* function = nullptr;
  std::size_t awaiter = 0;
  std::size_t await = 0;  // among the awaiter's
  bool needed = false;    // for a span, and not only to name an `.await`
  Dwarf_Die die{};
};

bool is_library_future(const FutureShape& shape) {
  const std::string& file = shape.awaits.front().file;
  return file.starts_with("/rustc/") || contains(file, "/registry/") ||
         contains(file, "/git/checkouts/");
}

// "shop::pay::{async_fn_env#0}" is the future of shop::pay.
std::string function_of_future(std::string type) {
  const std::size_t at = type.rfind("::{async_", type.find('<'));
  if (at == std::string::npos) return type;
  const bool is_function = std::string_view(type).substr(at).starts_with("::{async_fn");
  type.resize(at);
  for (std::size_t body; (body = type.find("::{async_fn#0}")) != std::string::npos;)
    type.erase(body, std::string_view("::{async_fn#0}").size());
  return is_function ? type : type + "::{{closure}}";
}

// Outermost first, so that those are kept where there are too many.
std::vector<NestedFuture> nested_futures(DebugInfo& info, FutureType outermost,
                                         const InlinedFutures& inlined, bool in_depth) {
  std::vector<NestedFuture> all{{std::move(outermost)}};
  for (std::size_t next = 0; next < all.size() && (in_depth || !inlined.empty()); ++next) {
    const std::vector<AwaitedFuture> awaited = all[next].type.awaited;
    for (std::size_t await = 0; await < awaited.size(); ++await) {
      const auto [die, offset] = awaited[await];
      const auto found = die ? inlined.find(future_identity(info, die)) : inlined.end();
      const InlinedFuture* function = found == inlined.end() ? nullptr : &found->second;
      if (!die || (function == nullptr && !in_depth) || all.size() == kMostNestedFutures) continue;
      auto type = read_future_type(info, die, offset);
      if (!type || type->shape.awaits.empty()) continue;
      // Its code is elsewhere, and what it awaits is no part of this function's spans.
      if (next != 0 && all[next].function == nullptr) function = nullptr;
      const bool needed = function != nullptr && !function->name.empty();
      all.push_back({std::move(*type), function, next, await, needed, die.raw()});
    }
  }
  for (std::size_t index = all.size() - 1; index > 0; --index) {
    all[all[index].awaiter].needed |= all[index].needed;
  }
  return all;
}

}  // namespace

AwaitedFuture polled_future(types::Die function) {
  const types::Die self = first_pointee(function);
  if (is_future_type(self))
    return function.name().starts_with("{async_") ? AwaitedFuture{self} : AwaitedFuture{};
  const bool polls =
      function.name().starts_with("poll<") && function.type().name().starts_with("Poll<");
  return polls ? future_within(self, is_tokio_task(self)) : AwaitedFuture{};
}

// Where DWARF says, or else where the ABI does, if no optimiser can have changed that.
std::optional<ValueRegister> FutureReader::first_argument(const Function& function,
                                                          types::Die die) {
  const types::Signature signature = signature_of(function, die, types::unit_facts(die.unit()));
  const types::Die result = signature.result.plain();
  const types::Passing passing = result ? types::rust_passing(result) : types::Passing{};
  const bool on_arm64 = machine_of(binary_) == Machine::arm64;
  const auto places =
      on_arm64 ? types::Arm64Placement(binary_, function, die, signature).arguments(passing)
               : types::Placement(binary_, function, die, signature, callers_).arguments(passing);
  if (!places.empty() && places[0].size() == 1) {
    const ValuePiece& piece = places[0][0];
    if (piece.path.empty() && !piece.constant && piece.size == 8) return piece.base;
  }
  if (signature.may_be_changed || passing.doubtful) return std::nullopt;
  // In a local function, LLVM can move the result's buffer from x8 to x0.
  if (on_arm64 && passing.returned_in_buffer() && function.is_local &&
      !types::takes_result_buffer(binary_, function.code))
    return std::nullopt;
  if (on_arm64) return types::kArm64Registers[0];
  return passing.returned_in_buffer() ? ValueRegister::si : ValueRegister::di;
}

void FutureReader::add_nested(FutureType outermost, const InlinedFutures& inlined, bool in_depth,
                              Future& future) {
  std::vector<NestedFuture> all = nested_futures(info_, std::move(outermost), inlined, in_depth);
  std::vector<FutureShape>& shapes = future.layout.futures;
  shapes.push_back(std::move(all[0].type.shape));
  std::set<std::uint32_t> states{shapes[0].state_offset};
  std::map<std::size_t, std::uint32_t> kept{{0, 0}};
  std::vector<Dwarf_Die> types;
  const auto keep = [&](std::size_t index) {
    NestedFuture& nested = all[index];
    const std::uint32_t state = nested.type.shape.state_offset;
    const bool fits = states.contains(state) || states.size() < kMostFutureStates;
    if (!fits || !kept.contains(nested.awaiter)) return;
    states.insert(state);
    shapes[kept[nested.awaiter]].awaits[nested.await].nested = kept[index] = shapes.size();
    shapes.push_back(std::move(nested.type.shape));
    future.inlined.push_back(nested.needed ? *nested.function : InlinedFuture());
    types.push_back(nested.die);
  };
  for (std::size_t index = 1; index < all.size(); ++index) {
    if (all[index].needed) keep(index);
  }
  if (!in_depth) return;
  for (std::size_t index = 1; index < all.size(); ++index) {
    if (!all[index].needed && !is_library_future(all[index].type.shape)) keep(index);
  }
  std::vector<std::string> names = qualified_names(types);
  for (std::size_t index = 0; index < names.size(); ++index)
    shapes[index + 1].name = function_of_future(std::move(names[index]));
}

std::shared_ptr<const Future> FutureReader::polled_in_copy(types::Die origin,
                                                           const InlinedFutures& inlined,
                                                           bool in_depth) {
  auto type = read_future_type(info_, polled_future(origin).type, 0);
  if (!type) return nullptr;
  Future future{.gives_output = false};
  future.arguments = future_arguments(type->arguments, future.layout);
  add_nested(std::move(*type), inlined, in_depth, future);
  return std::make_shared<const Future>(std::move(future));
}

std::shared_ptr<const Future> FutureReader::polled_by(const Function& body, types::Die die,
                                                      const InlinedFutures& inlined,
                                                      bool gives_output, bool in_depth) {
  // Folded with other code, it would poll futures of a type that DWARF does not give.
  if (!body.aliases.empty()) return nullptr;
  const AwaitedFuture polled = polled_future(die);
  auto type = read_future_type(info_, polled.type, 0);
  const auto address = type ? first_argument(body, die) : std::nullopt;
  if (!address) return nullptr;
  Future future{.layout = {*address, {}, polled.offset, is_tokio_task(first_pointee(die))},
                .gives_output = gives_output};
  future.arguments = future_arguments(type->arguments, future.layout);
  add_nested(std::move(*type), inlined, in_depth, future);
  return std::make_shared<const Future>(std::move(future));
}

std::shared_ptr<const Future> FutureReader::dropped_by(const Function& drop, types::Die die) {
  const std::uint64_t size = first_pointee(die).size().value_or(0);
  if (size == 0 || size > UINT32_MAX || !drop.aliases.empty()) return nullptr;
  const auto address = first_argument(drop, die);
  if (!address) return nullptr;
  const FutureShape shape{.size = static_cast<std::uint32_t>(size)};
  return std::make_shared<const Future>(Future{.layout = {*address, {shape}}, .dropped = true});
}

}  // namespace utrace::symbolizer
