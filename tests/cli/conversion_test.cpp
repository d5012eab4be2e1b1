// Narrow floats against their definitions, conversion between types, and numbers in text.
#include <cmath>
#include <limits>

#include "numerics/narrow/narrow_float.hpp"
#include "tests/cli/arrays.hpp"
#include "tools/kernelc/formats/text.hpp"

namespace kernelc::formats {
namespace {

using numerics::BF16;
using numerics::E4M3;
using numerics::E5M2;
using numerics::E8M0;
using numerics::F16;
using testing::ElementsAre;
using testing::HasSubstr;

// Every code has the value that the format defines, and every boundary between two codes rounds the right way.
template <class Float>
void expect_every_code(int fraction_bits, double largest) {
  const auto value_of = [&](uint32_t code) {
    const int field = static_cast<int>(code >> fraction_bits);
    const double fraction = std::ldexp(code % (1U << fraction_bits), -fraction_bits);
    return field == 0 ? std::ldexp(fraction, 1 - Float::kBias) : std::ldexp(1 + fraction, field - Float::kBias);
  };
  ASSERT_EQ(value_of(Float::kLargest), largest);
  for (uint32_t code = 0; code <= Float::kLargest; ++code) {
    const double value = value_of(code);
    ASSERT_EQ(Float::nearest(value).bits, code);
    ASSERT_EQ(Float::nearest(-value).bits, code | Float::kSign);
    ASSERT_EQ(Float::nearest(-value).to_float(), -value);
    if (code == Float::kLargest) break;
    const double tie = (value + value_of(code + 1)) / 2;
    ASSERT_EQ(Float::nearest(tie).bits, code + code % 2);
    ASSERT_EQ(Float::nearest(std::nextafter(tie, 0)).bits, code);
    ASSERT_EQ(Float::nearest(std::nextafter(tie, kInfinity)).bits, code + 1);
  }
  EXPECT_TRUE(std::isnan(Float::nearest(std::nan("")).to_float()));
  EXPECT_EQ(Float::nearest(5e-324).bits, 0);
}

TEST(NarrowFloat, EveryCodeAndEveryTie) {
  expect_every_code<F16>(10, 65504);
  expect_every_code<BF16>(7, 0x1.FEp127);
  expect_every_code<E5M2>(2, 57344);
  expect_every_code<E4M3>(3, 448);
}

TEST(NarrowFloat, SixteenBitsOverflowAndEightSaturate) {
  EXPECT_EQ(F16::nearest(65519.9).to_float(), 65504);
  EXPECT_EQ(F16::nearest(65520).to_float(), kInfinity);
  EXPECT_EQ(BF16::nearest(-1e300).to_float(), -kInfinity);
  EXPECT_EQ(E4M3::nearest(465).to_float(), 448);
  EXPECT_EQ(E4M3::nearest(-kInfinity).to_float(), -448);
  EXPECT_EQ(E5M2::nearest(1e6).to_float(), 57344);
  EXPECT_EQ(E5M2{0x7C}.to_float(), kInfinity);
  EXPECT_TRUE(std::isnan(E5M2{0x7D}.to_float()));
}

TEST(NarrowFloat, ScalesArePowersOfTwo) {
  for (int code = 0; code < 255; ++code) {
    const double value = std::ldexp(1, code - 127);
    ASSERT_EQ(E8M0{static_cast<uint8_t>(code)}.to_float(), value);
    ASSERT_EQ(E8M0::nearest(1.49 * value).bits, code);
    ASSERT_EQ(E8M0::nearest(0.75 * value).bits, code);
  }
  EXPECT_EQ(E8M0::nearest(0).bits, 0);
  EXPECT_EQ(E8M0::nearest(kInfinity).bits, 254);
  EXPECT_TRUE(std::isnan(E8M0::nearest(-2).to_float()));
}

TEST(Convert, RoundsOnceFromTypesWiderThanDouble) {
  const int64_t just_past_a_tie = (int64_t{1} << 60) + (int64_t{1} << 52) + 1;
  EXPECT_THAT(values_of(convert(array_of<int64_t>({1}, {just_past_a_tie}, Dtype::kI64), Dtype::kBF16)),
              ElementsAre(0x1.02p60));
  const Dense wide = array_of<long double>({3}, {1 + 0x1p-11L + 0x1p-60L, 1e400L, -1e-400L}, Dtype::kLongDouble);
  EXPECT_THAT(values_of(convert(wide, Dtype::kF16)), ElementsAre(1 + 0x1p-10, kInfinity, 0));
  EXPECT_THAT(values_of(convert(array_of({1}, {1 + 0x1p-11 + 0x1p-40}), Dtype::kF16)), ElementsAre(1 + 0x1p-10));
}

TEST(Convert, AnIntegerHoldsTheValueOrRefusesIt) {
  EXPECT_THAT(values_of(convert(array_of({2}, {-0x1p31, 0x1p31 - 1}), Dtype::kI32)),
              ElementsAre(-0x1p31, 0x1p31 - 1));
  for (const double value : {0x1p31, 2.5, kInfinity, std::nan("")}) {
    EXPECT_THAT(fault_of([&] { convert(array_of({1, 2}, {0, value}), Dtype::kI32); }), HasSubstr("at [0, 1]"));
  }
  EXPECT_THAT(fault_of([] { convert(array_of({}, {0x1p63}), Dtype::kI64); }), HasSubstr("i64 cannot hold"));
  EXPECT_THAT(fault_of([] { convert(array_of({}, {2.0}), Dtype::kBool); }), HasSubstr("i1 cannot hold"));
  EXPECT_THAT(fault_of([] { convert(array_of<uint64_t>({}, {uint64_t{1} << 63}, Dtype::kU64), Dtype::kI64); }),
              HasSubstr("i64 cannot hold"));
}

TEST(Text, RealsInEverySpelling) {
  const std::vector<std::pair<std::string, double>> spellings{
      {"+6.0D+00", 6}, {"-.5", -0.5},        {"5.", 5},          {"1.5-100", 1.5e-100},    {"2.5q1", 25},
      {"1e-999", 0},   {"1e999", kInfinity}, {"5e-324", 5e-324}, {"-Infinity", -kInfinity}};
  for (const auto& [text, value] : spellings) EXPECT_EQ(parse_real(text), value) << text;
  for (const char* text : {"", "+", "+-1", "1,5", "1.5x", "0x10", "1-2", "1.5-2", "1e", "1 "}) {
    EXPECT_EQ(parse_real(text), std::nullopt) << text;
  }
}

TEST(Text, IntegersLoseNothing) {
  EXPECT_EQ(parse_integer("9223372036854775807"), std::numeric_limits<int64_t>::max());
  EXPECT_EQ(parse_integer("1.2e1"), 12);
  EXPECT_EQ(parse_integer("9223372036854775808"), std::nullopt);
  EXPECT_EQ(parse_integer("1.5"), std::nullopt);
  EXPECT_EQ(parse_integer("-0.09007199254740993D+17"), -9007199254740993);
  EXPECT_EQ(parse_integer("1200e-2"), 12);
  EXPECT_EQ(parse_integer("-0.0"), 0);
  EXPECT_EQ(parse_integer("3.00000000000000000001"), std::nullopt);
  EXPECT_EQ(parse_integer("1e19"), std::nullopt);
  EXPECT_EQ(parse_unsigned("-1"), std::nullopt);
}

TEST(Text, Sizes) {
  EXPECT_EQ(parse_size("64MiB"), 64U << 20);
  EXPECT_EQ(parse_size("1.5 gib"), 3U << 29);
  EXPECT_EQ(parse_size("2GB"), 2'000'000'000);
  EXPECT_EQ(parse_size("4096"), 4096);
  for (const char* text : {"", "MiB", "-1", "2XB", "1MiBs", "99999999999TiB"})
    EXPECT_EQ(parse_size(text), std::nullopt);
}

}  // namespace
}  // namespace kernelc::formats
