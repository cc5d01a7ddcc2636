#include "trace/values/printer.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "trace/values/scalars.h"

namespace utrace::trace {
namespace {

constexpr int kMostPartsPrinted = 64;

class ObjectPrinter {
 public:
  using Kind = ValueType::Kind;
  using Syntax = ValueLayouts::Syntax;

  explicit ObjectPrinter(Syntax syntax) : syntax_(syntax) {}

  Value print(const Object& object) {
    if (--budget_ < 0) return composed("...");
    if (auto scalar = scalar_value(object, syntax_)) return std::move(*scalar);
    switch (object.type().kind) {
      case Kind::reference: return reference(object);
      case Kind::variants: return variant(object);
      case Kind::array:
      case Kind::slice:
      case Kind::range: return sequence(object);
      case Kind::record:
      case Kind::tuple: return record(object);
      default: return opaque(object.type());
    }
  }

 private:
  static Value composed(std::string_view text) { return spelled_value(Value::Kind::text, text); }

  Value opaque(const ValueType& type) const {
    return composed(syntax_ == Syntax::rust && !type.name.empty() ? printable(type.name) + " { .. }"
                                                                  : "{...}");
  }

  Value reference(const Object& object) {
    const auto pointee = object.referent();
    return pointee ? print(*pointee) : address_value(object.word(), syntax_);
  }

  Value variant(const Object& object) {
    const ValueMember* present = object.alternative();
    if (present == nullptr) return unknown_value();
    const Object payload = object.member(*present);
    const bool bare = payload.type().kind == Kind::tuple && payload.type().members.empty();
    Value value = bare ? composed(printable(present->name)) : print(payload);
    if (value.kind == Value::Kind::unknown) value = composed(printable(present->name) + "(?)");
    value.variant = printable(present->name);
    return value;
  }

  std::string label(const ValueMember& member) const {
    if (member.name.empty()) return "";
    const char* separator = syntax_ == Syntax::rust ? ": " : syntax_ == Syntax::go ? ":" : " = ";
    return printable(member.name) + separator;
  }

  Value record(const Object& object) {
    const ValueType& type = object.type();
    const bool named_fields = type.kind == Kind::record;
    std::string inside;
    bool any_known = type.members.empty();
    for (std::size_t index = 0; index < type.members.size(); ++index) {
      if (index > 0) inside += named_fields && syntax_ == Syntax::go ? " " : ", ";
      if (index == kMostFieldsShown || budget_ < 0) {
        inside += "...";
        break;
      }
      const Value field = print(object.member(type.members[index]));
      any_known |= field.kind != Value::Kind::unknown;
      inside += (named_fields ? label(type.members[index]) : "") + field.text;
    }
    if (!any_known) return unknown_value();
    const std::string name = printable(type.name);
    if (named_fields) {
      return composed(syntax_ == Syntax::rust ? fmt::format("{} {{ {} }}", name, inside)
                                              : "{" + inside + "}");
    }
    if (type.members.empty() && !name.empty()) return composed(name);
    const bool lone = name.empty() && type.members.size() == 1;
    return composed(fmt::format("{}({}{})", name, inside, lone ? "," : ""));
  }

  static std::optional<std::uint64_t> count_of(const Object& object) {
    const ValueType& type = object.type();
    if (type.kind == Kind::array) return type.count;
    const auto start = object.word(type.members[0].offset);
    const auto extent = object.word(type.members[1].offset);
    if (type.kind == Kind::slice && extent == 0) return 0;
    if (!start || !extent) return std::nullopt;
    if (type.kind == Kind::slice) return *extent;
    const std::uint64_t stride = object.target_type().size;
    if (stride == 0 || *extent < *start || (*extent - *start) % stride != 0) return std::nullopt;
    return (*extent - *start) / stride;
  }

  static Object item_of(const Object& object, std::uint64_t index) {
    const std::uint64_t offset = index * object.target_type().size;
    if (object.type().kind == Kind::array) return object.target_within(offset);
    return object.target_at(object.word(object.type().members[0].offset).value_or(0) + offset);
  }

  Value sequence(const Object& object) {
    const auto count = count_of(object);
    if (!count) return unknown_value();
    const char* separator = syntax_ == Syntax::go ? " " : ", ";
    const bool inline_items = object.type().kind == Kind::array;
    std::string inside;
    std::uint64_t shown = 0;
    bool any_known = *count == 0 || !inline_items;
    for (; shown < std::min<std::uint64_t>(*count, kMostItemsShown) && budget_ > 0; ++shown) {
      const Object item = item_of(object, shown);
      // The list ends where the copy did.
      std::uint8_t last = 0;
      const std::uint32_t size = item.type().size;
      if (!inline_items && shown > 0 && size > 0 && item.read(size - 1, bytes_of(last)) == 0) break;
      const Value value = print(item);
      any_known |= value.kind != Value::Kind::unknown;
      inside += (shown > 0 ? separator : "") + value.text;
    }
    if (!any_known) return unknown_value();
    if (shown < *count) {
      inside += fmt::format("{}... {} more", shown > 0 ? separator : "", *count - shown);
    }
    const bool braces = syntax_ == Syntax::c || syntax_ == Syntax::cpp;
    return composed(braces ? "{" + inside + "}" : "[" + inside + "]");
  }

  Syntax syntax_;
  int budget_ = kMostPartsPrinted;
};

}  // namespace

Value print_object(const Object& object, ValueLayouts::Syntax syntax) {
  return ObjectPrinter(syntax).print(object);
}

}  // namespace utrace::trace
