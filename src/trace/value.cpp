#include "trace/value.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "trace/future_state.h"
#include "trace/values/kernel_result.h"
#include "trace/values/printer.h"
#include "trace/values/scalars.h"

namespace utrace::trace {
namespace {

// Without a type, a register whose upper half is clear may hold a negative int.
std::int64_t likely_signed(std::uint64_t raw) {
  return raw >> 32 == 0 ? static_cast<std::int32_t>(raw) : static_cast<std::int64_t>(raw);
}

Value raw_value(std::uint64_t raw) {
  const std::int64_t number = likely_signed(raw);
  return {Value::Kind::untyped,
          is_negated_errno(number) ? std::to_string(number) : fmt::format("{:#x}", raw)};
}

ValueSource result_source(const ValueLayouts& layouts, const CapturedValues& captured) {
  return {layouts.result, Snapshot(captured.at_exit, captured.result_register),
          Snapshot(captured.at_entry)};
}

// An async function's arguments lie in its future, until the first poll moves them out.
ValueSource argument_source(const FunctionInfo& function, const ValueLayout& argument,
                            const CapturedValues& captured) {
  Bytes bytes =
      captured.of == CapturedValues::Of::call ? captured.at_entry : captured.at_first_poll;
  if (function.future && state_before_poll(*function.future, bytes) != kFutureUnpolled) bytes = {};
  return {argument, Snapshot(bytes), Snapshot(bytes)};
}

Value future_output(const FunctionInfo& function, const CapturedValues& captured) {
  if (function.values.returns != ValueLayouts::Returns::value) return unknown_value();
  const ValueSource source = result_source(function.values, captured);
  const auto output = Object(source).field("0");
  if (!output) return unknown_value();
  const Value value = print_object(*output, function.values.syntax);
  return value.text == "()" ? Value{Value::Kind::nothing} : value;
}

bool has_set_errno(const ValueLayouts& layouts, const CapturedValues& captured) {
  return layouts.errno_result == likely_signed(captured.result_register);
}

bool is_go_error(const Object& object) {
  return object.type().kind == ValueType::Kind::interface && object.type().name == "error" &&
         object.word().value_or(0) != 0;
}

bool is_failure(const Object& object, ValueLayouts::Syntax syntax) {
  const ValueType& type = object.type();
  if (type.kind == ValueType::Kind::signed_integer) {
    return is_negated_errno(static_cast<__int128>(object.bits().value_or(0)));
  }
  if (syntax == ValueLayouts::Syntax::go && type.kind == ValueType::Kind::tuple) {
    return std::any_of(type.members.begin(), type.members.end(), [&](const ValueMember& member) {
      return is_go_error(object.member(member));
    });
  }
  if (type.kind != ValueType::Kind::variants && type.kind != ValueType::Kind::enumeration) {
    return is_go_error(object);
  }
  const ValueMember* present =
      syntax == ValueLayouts::Syntax::rust ? object.alternative() : nullptr;
  if (present == nullptr) return false;
  if (present->name != "Ready" || type.kind != ValueType::Kind::variants)
    return present->name == "Err";
  const auto polled = object.member(*present).field("0");
  return polled && is_failure(*polled, syntax);
}

// An inlined copy's result has neither a type nor a place.
bool is_undescribed(const ValueLayouts& layouts) {
  if (layouts.returns != ValueLayouts::Returns::value) return false;
  const ValueType& type = layouts.result.types.back();
  return type.kind == ValueType::Kind::opaque && type.size == 0 && type.name.empty();
}

[[gnu::always_inline]] inline std::optional<PlainInteger> plain_integer(const ValueLayouts& layouts,
                                                                        std::uint64_t rax) {
  const ValueLayout& result = layouts.result;
  if (layouts.returns != ValueLayouts::Returns::value || layouts.errno_result ||
      result.pieces.size() != 1) {
    return std::nullopt;
  }
  const ValueType& type = result.types.back();
  const ValuePiece& piece = result.pieces.front();
  const bool is_signed = type.kind == ValueType::Kind::signed_integer;
  if ((!is_signed && type.kind != ValueType::Kind::unsigned_integer) || piece.size != type.size ||
      piece.base != ValueRegister::ax || !piece.path.empty() || piece.constant) {
    return std::nullopt;
  }
  const unsigned unused = 64 - type.size * 8;
  rax <<= unused;
  return PlainInteger{is_signed ? static_cast<std::int64_t>(rax) >> unused : rax >> unused,
                      is_signed};
}

Value plain_value(const PlainInteger& number) {
  const fmt::format_int digits = number.is_signed
                                     ? fmt::format_int(static_cast<std::int64_t>(number.bits))
                                     : fmt::format_int(number.bits);
  return spelled_value(Value::Kind::number, {digits.data(), digits.size()});
}

void add_errno(Value& value, int code) {
  const char* name = strerrorname_np(code);
  if (name == nullptr || code == 0) return;
  value.errno_name = name;
  value.text += fmt::format(" {} ({})", name, error_message(code));
}

}  // namespace

Value decode_result(const FunctionInfo& function, const CapturedValues& captured) {
  const ValueLayouts& layouts = function.values;
  if (layouts.returns == ValueLayouts::Returns::nothing) return {Value::Kind::nothing};
  if (auto failure = kernel_result(function, captured.result_register)) return std::move(*failure);
  if (captured.of == CapturedValues::Of::nothing || is_undescribed(layouts)) return unknown_value();
  if (captured.of == CapturedValues::Of::future) return future_output(function, captured);
  if (const auto number = plain_integer(layouts, captured.result_register))
    return plain_value(*number);
  const ValueSource source = result_source(layouts, captured);
  Value value = layouts.returns == ValueLayouts::Returns::value
                    ? print_object(Object(source), layouts.syntax)
                    : raw_value(captured.result_register);
  if (has_set_errno(layouts, captured)) add_errno(value, source.now.errno_value().value_or(0));
  return value;
}

std::optional<PlainInteger> plain_result(const FunctionInfo& function,
                                         const CapturedValues& captured) {
  if (function.in_kernel() || captured.of != CapturedValues::Of::call) return std::nullopt;
  return plain_integer(function.values, captured.result_register);
}

bool result_is_error(const FunctionInfo& function, const CapturedValues& captured) {
  if (function.in_kernel()) return kernel_error(function, captured.result_register) != 0;
  const ValueLayouts& layouts = function.values;
  if (const auto number = plain_integer(layouts, captured.result_register)) {
    return number->is_signed && is_negated_errno(static_cast<std::int64_t>(number->bits));
  }
  if (has_set_errno(layouts, captured)) return true;
  if (layouts.returns != ValueLayouts::Returns::value) return false;
  const ValueSource source = result_source(layouts, captured);
  return is_failure(Object(source), layouts.syntax);
}

std::optional<bool> poll_is_ready(const FunctionInfo& function, const CapturedValues& captured) {
  if (function.values.returns != ValueLayouts::Returns::value) return std::nullopt;
  const ValueSource source = result_source(function.values, captured);
  const Object poll(source);
  const ValueMember* variant =
      poll.type().kind == ValueType::Kind::variants ? poll.alternative() : nullptr;
  return variant != nullptr ? std::optional(variant->name == "Ready") : std::nullopt;
}

std::vector<NamedValue> decode_arguments(const FunctionInfo& function,
                                         const CapturedValues& captured) {
  std::vector<NamedValue> values;
  values.reserve(function.values.arguments.size());
  for (const ValueLayout& argument : function.values.arguments) {
    const ValueSource source = argument_source(function, argument, captured);
    values.push_back(
        {printable(argument.name), print_object(Object(source), function.values.syntax)});
  }
  return values;
}

std::optional<Value> decode_part(const FunctionInfo& function, const CapturedValues& captured,
                                 const ValueLayout* argument, std::span<const std::string> fields) {
  const ValueLayouts& layouts = function.values;
  if (argument == nullptr && fields.empty()) return decode_result(function, captured);
  if (argument == nullptr && layouts.returns != ValueLayouts::Returns::value) return std::nullopt;
  const ValueSource source = argument != nullptr ? argument_source(function, *argument, captured)
                                                 : result_source(layouts, captured);
  std::optional<Object> object = Object(source);
  if (argument == nullptr && captured.of != CapturedValues::Of::call) {
    object = captured.of == CapturedValues::Of::future ? object->field("0") : std::nullopt;
  }
  for (const std::string& name : fields) {
    if (object) object = object->field(name);
  }
  if (!object) return std::nullopt;
  return print_object(*object, layouts.syntax);
}

}  // namespace utrace::trace
