#include "base/units.h"

#include <gtest/gtest.h>

namespace utrace {

TEST(Units, ReadsTimesAsPeopleTypeThem) {
  EXPECT_EQ(*parse_duration_ns("500ms"), 500 * kMillisecond);
  EXPECT_EQ(*parse_duration_ns("1.5s"), 1500 * kMillisecond);
  EXPECT_EQ(*parse_duration_ns(" 2 MIN\r"), 120 * kSecond);
  EXPECT_EQ(*parse_duration_ns("1m30s"), 90 * kSecond);
  EXPECT_EQ(*parse_duration_ns("3"), 3 * kSecond);
  EXPECT_EQ(*parse_duration_ns("10µs"), 10 * kMicrosecond);
}

TEST(Units, RefusesWhatIsNoTime) {
  for (const char* text : {"", "ms", "-1s", "1,5s", "1 2", "1m30", "nan", "inf", "1e30s", "5x"}) {
    const auto parsed = parse_duration_ns(text);
    ASSERT_FALSE(parsed) << text;
    EXPECT_TRUE(parsed.error().wrong_usage);
  }
}

TEST(Units, ReadsSizes) {
  EXPECT_EQ(*parse_size("4096"), 4096U);
  EXPECT_EQ(*parse_size("64m"), 64U << 20);
  EXPECT_EQ(*parse_size("1.5GiB"), 3U << 29);
  EXPECT_FALSE(parse_size("64ms"));
}

TEST(Units, FormatsDurationsWithoutRoundingUp) {
  EXPECT_EQ(format_duration(1132), "1.132 us");
  EXPECT_EQ(format_duration(999'999'999), "999.999 ms");
  EXPECT_EQ(format_duration(2'500'000'000), "2.500  s");
}

}  // namespace utrace
