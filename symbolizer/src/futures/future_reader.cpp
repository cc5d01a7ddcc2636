#include "futures/future_reader.h"

#include <set>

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
  bool needed = false;
};

// Outermost first, so that those are kept where there are too many.
std::vector<NestedFuture> nested_futures(DebugInfo& info, FutureType outermost,
                                         const InlinedFutures& inlined) {
  std::vector<NestedFuture> all{{std::move(outermost)}};
  for (std::size_t next = 0; next < all.size() && !inlined.empty(); ++next) {
    const std::vector<AwaitedFuture> awaited = all[next].type.awaited;
    for (std::size_t await = 0; await < awaited.size(); ++await) {
      const auto [die, offset] = awaited[await];
      const auto found = die ? inlined.find(future_identity(info, die)) : inlined.end();
      if (found == inlined.end() || all.size() == kMostNestedFutures) continue;
      if (auto type = read_future_type(info, die, offset)) {
        all.push_back({std::move(*type), &found->second, next, await, !found->second.name.empty()});
      }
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
  const auto places =
      types::Placement(binary_, function, die, signature, callers_).arguments(passing);
  if (!places.empty() && places[0].size() == 1) {
    const ValuePiece& piece = places[0][0];
    if (piece.path.empty() && !piece.constant && piece.size == 8) return piece.base;
  }
  if (signature.may_be_changed || passing.doubtful) return std::nullopt;
  return passing.returned_in_buffer() ? ValueRegister::si : ValueRegister::di;
}

void FutureReader::add_nested(FutureType outermost, const InlinedFutures& inlined, Future& future) {
  std::vector<NestedFuture> all = nested_futures(info_, std::move(outermost), inlined);
  std::vector<FutureShape>& shapes = future.layout.futures;
  shapes.push_back(std::move(all[0].type.shape));
  std::set<std::uint32_t> states{shapes[0].state_offset};
  std::map<std::size_t, std::uint32_t> kept{{0, 0}};
  for (std::size_t index = 1; index < all.size(); ++index) {
    NestedFuture& nested = all[index];
    const std::uint32_t state = nested.type.shape.state_offset;
    const bool fits = states.contains(state) || states.size() < kMostFutureStates;
    if (!nested.needed || !fits || !kept.contains(nested.awaiter)) continue;
    states.insert(state);
    shapes[kept[nested.awaiter]].awaits[nested.await].nested = kept[index] = shapes.size();
    shapes.push_back(std::move(nested.type.shape));
    future.inlined.push_back(*nested.function);
  }
}

std::shared_ptr<const Future> FutureReader::polled_by(const Function& body, types::Die die,
                                                      const InlinedFutures& inlined,
                                                      bool gives_output) {
  // Folded with other code, it would poll futures of a type that DWARF does not give.
  if (!body.aliases.empty()) return nullptr;
  const AwaitedFuture polled = polled_future(die);
  auto type = read_future_type(info_, polled.type, 0);
  const auto address = type ? first_argument(body, die) : std::nullopt;
  if (!address) return nullptr;
  Future future{.layout = {*address, {}, polled.offset, is_tokio_task(first_pointee(die))},
                .gives_output = gives_output};
  future.arguments = future_arguments(type->arguments, future.layout);
  add_nested(std::move(*type), inlined, future);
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
