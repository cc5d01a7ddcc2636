// C++ names, through LLVM's parser. Its ready-made entry points have no limits, and a name of a
// hundred bytes can print as terabytes or overflow the stack. So the parser gets an allocator that
// knows how much each node will print.

#include <llvm/Demangle/ItaniumDemangle.h>

#include <array>
#include <memory_resource>

#include "base/handle.h"
#include "names/name.h"
#include "text.h"

namespace utrace::symbolizer {
namespace {

namespace itanium = llvm::itanium_demangle;
using itanium::Node;

constexpr std::size_t kDeepestNesting = 256;

// Stored just ahead of each node.
struct alignas(std::max_align_t) Extent {
  std::size_t size = 8;  // punctuation and keywords
  std::size_t depth = 0;
};

class MeasuringArena {
 public:
  bool overflowed() const { return overflowed_; }
  void reset() {}

  void* allocateNodeArray(std::size_t count) {
    return memory_.allocate(count * sizeof(Node*) + 1, alignof(Node*));
  }

  template <class T, class... Arguments>
  T* makeNode(Arguments&&... arguments) {
    auto* extent = new (memory_.allocate(sizeof(Extent) + sizeof(T))) Extent;
    (add(*extent, arguments), ...);
    if constexpr (std::is_same_v<T, itanium::ParameterPack>) {
      longest_pack_ = std::max({longest_pack_, arguments.size()...});
    } else if constexpr (std::is_same_v<T, itanium::ParameterPackExpansion> ||
                         std::is_same_v<T, itanium::SizeofParamPackExpr> ||
                         std::is_same_v<T, itanium::FoldExpr>) {
      extent->size *= longest_pack_;
    } else if constexpr (std::is_same_v<T, itanium::ForwardTemplateReference>) {
      extent->size = kLongestDemangledName / 8;  // not known yet, so allow only a few
    }
    overflowed_ |= extent->size > kLongestDemangledName || extent->depth > kDeepestNesting;
    extent->size = std::min(extent->size, kLongestDemangledName);
    return new (extent + 1) T(std::forward<Arguments>(arguments)...);
  }

 private:
  template <class Part>
  static void add(Extent& extent, const Part& part) {
    if constexpr (std::is_convertible_v<Part, const Node*>) {
      const Node* node = part;
      if (node == nullptr) return;
      const Extent& inner = reinterpret_cast<const Extent*>(node)[-1];
      extent.size += inner.size;
      extent.depth = std::max(extent.depth, inner.depth + 1);
    } else if constexpr (std::is_same_v<Part, itanium::NodeArray>) {
      for (const Node* node : part) add(extent, node);
    } else if constexpr (requires { part.size(); }) {
      extent.size += part.size();
    }
  }

  std::array<std::byte, 8192> first_block_;
  std::pmr::monotonic_buffer_resource memory_{first_block_.data(), first_block_.size()};
  std::size_t longest_pack_ = 1;
  bool overflowed_ = false;
};

class BoundedParser : public itanium::AbstractManglingParser<BoundedParser, MeasuringArena> {
 public:
  explicit BoundedParser(std::string_view symbol)
      : AbstractManglingParser(symbol.data(), symbol.data() + symbol.size()) {}

  const Node* tree() {
    const Node* root = parse();
    return ASTAllocator.overflowed() ? nullptr : root;
  }

  // The grammar's cycles pass through these.
  Node* parseType() {
    return nested([&] { return AbstractManglingParser::parseType(); });
  }
  Node* parseQualifiedType() {
    return nested([&] { return AbstractManglingParser::parseQualifiedType(); });
  }
  Node* parseExpr() {
    return nested([&] { return AbstractManglingParser::parseExpr(); });
  }
  Node* parseBracedExpr() {
    return nested([&] { return AbstractManglingParser::parseBracedExpr(); });
  }
  Node* parseTemplateArg() {
    return nested([&] { return AbstractManglingParser::parseTemplateArg(); });
  }
  template <class... Options>
  Node* parseEncoding(Options... options) {
    return nested([&] { return AbstractManglingParser::parseEncoding(options...); });
  }

 private:
  template <class Parse>
  Node* nested(Parse parse) {
    if (depth_ == kDeepestNesting || ASTAllocator.overflowed()) return nullptr;
    ++depth_;
    Node* node = parse();
    --depth_;
    return node;
  }

  std::size_t depth_ = 0;
};

void release_text(char* text) { std::free(text); }

template <class Print>
std::string printed(Print print) {
  itanium::OutputBuffer buffer;
  print(buffer);
  const Owned<char, release_text> text(buffer.getBuffer());
  std::string result;
  // ABI tags are the compiler's business.
  std::string_view rest(text.get(), buffer.getCurrentPosition());
  for (std::size_t tag = 0; (tag = rest.find("[abi:")) != kNowhere;) {
    result += rest.substr(0, tag);
    rest.remove_prefix(std::min(rest.find(']', tag), rest.size() - 1) + 1);
  }
  return result += rest;
}

// Leaves out return types and parameters, also those of a lambda's enclosing function.
void print_name(const Node& node, itanium::OutputBuffer& buffer) {
  switch (node.getKind()) {
    case Node::KFunctionEncoding:
      return print_name(*static_cast<const itanium::FunctionEncoding&>(node).getName(), buffer);
    case Node::KDotSuffix:
      return static_cast<const itanium::DotSuffix&>(node).match(
          [&](const Node* function, auto) { print_name(*function, buffer); });
    case Node::KLocalName:
      return static_cast<const itanium::LocalName&>(node).match(
          [&](const Node* function, const Node* entity) {
            print_name(*function, buffer);
            buffer += "::";
            print_name(*entity, buffer);
          });
    case Node::KSpecialName:
      return static_cast<const itanium::SpecialName&>(node).match(
          [&](auto kind, const Node* subject) {
            buffer += kind;
            print_name(*subject, buffer);
          });
    default: return node.print(buffer);
  }
}

}  // namespace

std::optional<std::string> demangle_itanium(std::string_view symbol) {
  if (!symbol.starts_with("_Z")) return std::nullopt;
  BoundedParser parser(symbol);
  const Node* tree = parser.tree();
  if (tree == nullptr) return std::nullopt;
  return printed([&](itanium::OutputBuffer& buffer) { print_name(*tree, buffer); });
}

std::string cpp_parameters(std::string_view symbol) {
  if (!symbol.starts_with("_Z") || symbol.size() > kLongestMangledName) return {};
  BoundedParser parser(before(symbol, "."));
  const Node* tree = parser.tree();
  if (tree == nullptr || tree->getKind() != Node::KFunctionEncoding) return {};
  const auto& function = *static_cast<const itanium::FunctionEncoding*>(tree);
  return printed([&](itanium::OutputBuffer& buffer) {
    buffer += "(";
    function.getParams().printWithComma(buffer);
    buffer += ")";
    if ((function.getCVQuals() & itanium::QualConst) != 0) buffer += " const";
    if (function.getRefQual() == itanium::FrefQualLValue) buffer += " &";
    if (function.getRefQual() == itanium::FrefQualRValue) buffer += " &&";
  });
}

}  // namespace utrace::symbolizer
