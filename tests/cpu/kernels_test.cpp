// Single kernels, at extremes that whole products rarely reach.
#include "backends/cpu/ops/ozaki/layout.hpp"
#include "numerics/ozaki/guard.hpp"
#include "tests/cpu/harness.hpp"

namespace kernelc::cpu::test {
namespace {

class Kernel : public OnEachPath {
 protected:
  static int64_t entries() { return int64_t{kernels().tile_rows} * kernels().digit_columns; }

  // Entry e of a tile of sums, in a tile of bytes.
  static uint32_t byte_at(const std::vector<Word>& tile, int64_t e) {
    const int64_t width = kernels().digit_columns;
    return (tile[e / width / kWordBytes * width + e % width] >> (e / width % kWordBytes * 8)) & 0xFF;
  }

  static std::vector<Word> panel_of(uint8_t digit, int64_t height, bool is_signed) {
    std::vector<Word> digits(height * kernels().digit_terms / kWordBytes, digit * 0x01010101U);
    if (kernels().widen == nullptr) return digits;
    std::vector<Word> wide(digits.size() * kernels().widening);
    kernels().widen(digits.data(), std::ssize(digits), is_signed, wide.data());
    return wide;
  }

  RandomMatrices random_{3};
};

TEST_P(Kernel, MultipliesTheLargestDigitsWithoutSaturating) {
  for (const int digit : {-128, 127}) {
    std::vector<int32_t> sums(entries(), 5);
    kernels().multiply_digits(panel_of(255, kernels().tile_rows, false).data(),
                              panel_of(digit, kernels().digit_columns, true).data(), kernels().digit_terms, true,
                              sums.data());
    EXPECT_EQ(sums, std::vector<int32_t>(entries(), 5 + 255 * digit * kernels().digit_terms));
  }
}

TEST_P(Kernel, ReducesAnySumByEveryModulus) {
  std::vector<Word> low(entries() / kWordBytes);
  std::vector<Word> high(low.size());
  for (int modulus = 2; modulus < 2048; ++modulus) {
    std::vector<int64_t> totals(entries());
    for (const bool add : {false, true}) {
      const int weight = add ? modulus - 1 : 1;
      std::vector<int32_t> sums{INT32_MIN, INT32_MAX, 0, -1, modulus, -modulus, modulus - 1, 255, 256};
      while (std::ssize(sums) < entries()) sums.push_back(random_.integer(INT32_MIN, INT32_MAX));
      const bool wide = needs_high_bytes(modulus);
      kernels().reduce(sums.data(), Reducer::onto(0, modulus), weight, add,
                       {low.data(), wide ? high.data() : nullptr});
      for (int64_t e = 0; e < entries(); ++e) {
        totals[e] += int64_t{sums[e]} * weight;
        ASSERT_EQ(byte_at(low, e) + (wide ? 256 * byte_at(high, e) : 0), (totals[e] % modulus + modulus) % modulus)
            << totals[e] << " modulo " << modulus;
      }
    }
  }
}

TEST_P(Kernel, EncodesAndExtendsGuardSumsAsNumericsDoes) {
  std::vector<Word> codes(entries() / kWordBytes);
  std::vector<uint32_t> expected(entries());
  for (int round = 0; round < 600; ++round) {
    const bool add = round % 20 != 0;
    std::vector<int32_t> sums(entries());
    for (int32_t& sum : sums) sum = random_.integer(0, INT32_MAX) >> random_.integer(0, 31);
    kernels().encode_guard(sums.data(), add, codes.data());
    for (int64_t e = 0; e < entries(); ++e) {
      expected[e] = numerics::extend_guard_sum(add ? expected[e] : 0, sums[e]);
      ASSERT_EQ(byte_at(codes, e), expected[e]);
    }
  }
}

KC_TEST_ON_EACH_PATH(Kernel);

}  // namespace
}  // namespace kernelc::cpu::test
