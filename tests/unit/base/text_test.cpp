#include "base/text.h"

#include <gtest/gtest.h>

namespace utrace {

TEST(Printable, KeepsOrdinaryText) {
  EXPECT_EQ(printable("shop::größe<日本>"), "shop::größe<日本>");
}

TEST(Printable, EscapesWhatATerminalWouldObey) {
  EXPECT_EQ(printable("a\x1b[2J\n"), "a\\x1b[2J\\n");
  EXPECT_EQ(printable("\xc2\x9b"), "\\u{9b}");
  EXPECT_EQ(printable(std::string{'\xe2', '\x80', '\xae'}), "\\u{202e}");
}

TEST(Printable, EscapesInvalidBytesOneByOne) {
  EXPECT_EQ(printable("\xff\xe2\x82 long tail"), "\\xff\\xe2\\x82 long tail");
  EXPECT_EQ(printable("cut \xe2\x82"), "cut \\xe2\\x82");
}

}  // namespace utrace
