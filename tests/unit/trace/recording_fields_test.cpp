#include <gtest/gtest.h>

#include "trace/recording/field_codec.h"

namespace utrace::trace {
namespace {

enum class Colour : std::uint8_t { red, green, utf8 };
enum Bare : int { kOnly1 };
static_assert(enumerator_count<Colour>() == 3);
static_assert(enumerator_count<Bare>() == 1);

struct Older {
  std::int32_t number = 0;
  template <class Visit>
  void fields(Visit&& visit) {
    visit(number);
  }
};

struct Newer {
  std::int32_t number = 0;
  std::string text = "default";
  Colour colour = Colour::green;
  std::optional<double> ratio;
  std::array<std::uint8_t, 2> pair = {};
  std::vector<Newer> children;

  bool operator==(const Newer&) const = default;
  bool valid() const { return number != 13; }
  template <class Visit>
  void fields(Visit&& visit) {
    visit(number, text, colour, ratio, pair, children);
  }
};

template <class To, class From>
std::optional<To> recoded(const From& from) {
  ByteBuffer bytes;
  FieldWriter(bytes).put(from);
  Cursor in(bytes);
  To to{};
  FieldReader().get(in, to);
  if (in.failed() || in.left() > 0) return std::nullopt;
  return to;
}

TEST(RecordingFields, EveryKindOfMemberComesBack) {
  const Newer value{-7, std::string("a\0b", 3), Colour::utf8, 0.25, {1, 255}, {Newer{}, Newer{5}}};
  EXPECT_EQ(recoded<Newer>(value), value);
}

TEST(RecordingFields, MissingMembersKeepTheirDefaults) {
  EXPECT_EQ(recoded<Newer>(Older{-3}), Newer{-3});
}

TEST(RecordingFields, UnknownMembersAreSkipped) {
  const auto read = recoded<std::vector<Older>>(std::vector{Newer{1, "x"}, Newer{2, "y"}});
  ASSERT_TRUE(read);
  EXPECT_EQ(read->at(1).number, 2);
}

TEST(RecordingFields, ValuesOutOfRangeAreRefused) {
  EXPECT_EQ(recoded<Colour>(2U), Colour::utf8);
  EXPECT_FALSE(recoded<Colour>(3U));
  EXPECT_FALSE(recoded<bool>(2U));
  EXPECT_FALSE(recoded<std::uint8_t>(256U));
  EXPECT_FALSE(recoded<std::int8_t>(-129));
  EXPECT_FALSE(recoded<std::string>(1U));
  EXPECT_FALSE(recoded<std::vector<int>>(~0ULL));
}

TEST(RecordingFields, ARecordMustBeValidByItsOwnRule) {
  EXPECT_FALSE(recoded<Newer>(Newer{.children = {Newer{13}}}));
}

TEST(RecordingFields, DepthAndMemoryAreBounded) {
  Newer deep;
  for (int depth = 0; depth < FieldReader::kMaxDepth; ++depth) deep = Newer{.children = {deep}};
  EXPECT_FALSE(recoded<Newer>(deep));
  const std::string empty_records(FieldReader::kMaxAllocated / sizeof(Newer) + 1, '\0');
  EXPECT_FALSE(recoded<std::vector<Newer>>(empty_records));
}

}  // namespace
}  // namespace utrace::trace
