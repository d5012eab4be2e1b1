// mma.sync: its layouts, and the edges of its arithmetic.
#include <cmath>

#include "tests/ptxsim/formats.hpp"
#include "tests/ptxsim/rig.hpp"

namespace kernelc::ptxsim {
namespace {

std::vector<uint32_t> run_mma(int sm, const Format& format, const std::vector<float>& a,
                              const std::vector<float>& b, float c = 0) {
  const Device device(sm);
  const Buffer result(std::vector<uint32_t>(128, format.accumulator(c)));
  check(Module(device.compile("mma.cu"))
            .launch(format.name + "_" + std::to_string(a.size() / 16), {}, Buffer(format.encode(a)),
                    Buffer(format.encode(b)), result));
  return result.read();
}

// One entry of the product, when all rows of a are alike, and all columns of b.
float dot(int sm, const Format& format, std::vector<float> row, std::vector<float> column, float c) {
  row.resize(32 / format.bytes);
  column.resize(row.size());
  std::vector<float> a, b;
  for (int i = 0; i < 16; ++i) a.insert(a.end(), row.begin(), row.end());
  for (int i = 0; i < 8; ++i) b.insert(b.end(), column.begin(), column.end());
  return std::bit_cast<float>(run_mma(sm, format, a, b, c)[77]);
}

// Integers take the simulator's fast path, and quarters its general one.
TEST(Mma, SmallProductsAreExactInEveryFormAndOnBothPaths) {
  const std::vector<std::pair<Format, size_t>> forms = {
      {kS8, 32}, {kS8, 16}, {kE4m3, 32}, {kE5m2, 32}, {kF16, 16}, {kF16, 8}, {kBf16, 16}, {kBf16, 8}, {kTf32, 8}};
  for (const int sm : {89, 90}) {
    for (const auto& [format, k] : forms) {
      for (const float unit : {1.0F, format.exponent_bits == 0 ? 18.0F : 0.25F}) {
        const auto a = small_numbers(16 * k, 1, unit);
        const auto b = small_numbers(8 * k, 2, unit);
        EXPECT_EQ(run_mma(sm, format, a, b), exact_product(format, a, b, k))
            << format.name << " " << k << " " << unit;
      }
    }
  }
}

TEST(Mma, AdaKeepsFourteenBitsOfAnFp8Sum) {
  EXPECT_EQ(dot(89, kE4m3, {1}, {1}, 16382), 16383);
  EXPECT_EQ(dot(89, kE4m3, {1}, {1}, 16383), 16384);
  EXPECT_EQ(dot(89, kE4m3, {1}, {1}, 16384), 16384);
  EXPECT_EQ(dot(89, kE4m3, {3}, {1}, 16382), 16384);
  EXPECT_EQ(dot(89, kE4m3, {-1}, {1}, 16384), 16384);
  EXPECT_EQ(dot(89, kE4m3, {128, 1, -128}, {128, 1, 128}, 0), 0);
  EXPECT_EQ(dot(120, kE4m3, {1}, {1}, 16384), 16384);
  EXPECT_EQ(dot(90, kE4m3, {1}, {1}, 16384), 16385);
}

TEST(Mma, SumsAreTruncatedAndSpecialValuesPassThrough) {
  EXPECT_EQ(dot(90, kF16, {3}, {1}, 0x1p24F), 0x1p24F + 2);
  EXPECT_EQ(dot(90, kF16, {1}, {1}, -INFINITY), -INFINITY);
  EXPECT_TRUE(std::isnan(dot(90, kF16, {1}, {1}, NAN)));
  EXPECT_EQ(dot(90, kBf16, {0x1p100F}, {0x1p100F}, 0), INFINITY);
  EXPECT_EQ(dot(90, kBf16, {0x1.8p-100F}, {0x1p-49F}, 0), 0x1p-149F);
}

// Every byte that is not selected is a NaN. The selectors are a's byte and thread, then b's.
CUresult run_scaled(int sm, std::array<uint16_t, 4> selectors) {
  const Device device(sm);
  auto a = small_numbers(size_t{16} * 32, 1), b = small_numbers(size_t{8} * 32, 2);
  const Buffer a_bytes(kE4m3.encode(a)), b_bytes(kE5m2.encode(b));
  std::vector<uint8_t> scales(size_t{33} * 8, 0xff);
  for (size_t i = 0; i < a.size(); ++i) {
    const int row = i / 32;
    scales[(row % 8 * 4 + selectors[1] * 2 + row / 8) * 8 + selectors[0]] = 120 + row;
    a[i] = std::ldexp(a[i], row - 7);
  }
  for (size_t i = 0; i < b.size(); ++i) {
    const int column = i / 32;
    scales[(column * 4 + selectors[3]) * 8 + 4 + selectors[2]] = 127 - 3 * column;
    b[i] = std::ldexp(b[i], -3 * column);
  }
  const Buffer c(std::vector<uint32_t>(128));
  const CUresult result =
      Module(device.compile("mma.cu")).launch("block_scaled", {}, a_bytes, b_bytes, c, Buffer(scales), selectors);
  EXPECT_TRUE(result != CUDA_SUCCESS || c.read() == exact_product(kE4m3, a, b, 32));
  return result;
}

TEST(Mma, BlockScalesComeFromTheSelectedBytesAndLanes) {
  for (uint16_t i = 0; i < 4; ++i)
    check(run_scaled(120, {i, static_cast<uint16_t>(i % 2), static_cast<uint16_t>(3 - i), i}));
  expect_fault(run_scaled(120, {0, 0, 0, 4}), CUDA_ERROR_ILLEGAL_INSTRUCTION, {"selector"});
  expect_fault(run_scaled(100, {}), CUDA_ERROR_INVALID_PTX, {"needs the target sm_120a"});
}

TEST(Mma, IntegersWrapOrSaturate) {
  constexpr float kNearTop = 0x1p31F - 128;
  const std::vector<float> a(size_t{16} * 32, 100), b(size_t{8} * 32, 100);
  EXPECT_EQ(run_mma(89, kS8, a, b, kNearTop)[0], 0x80000000U - 128 + 320000);
  EXPECT_EQ(run_mma(89, {"u8", 1}, a, b, kNearTop)[0], 0x7fffffffU);
}

TEST(Mma, F64IsAChainOfFusedMultiplyAdds) {
  const auto reals = [](size_t count, uint64_t seed) {
    std::vector<double> values(count);
    std::ranges::transform(random_bits<int64_t>(count, seed), values.begin(),
                           [](int64_t x) { return x * 0x1p-63; });
    return values;
  };
  const auto a = reals(128, 1), b = reals(64, 2), c = reals(128, 3);
  std::vector<double> expected = c;
  for (size_t i = 0; i < 128; ++i) {
    for (size_t k = 0; k < 8; ++k) expected[i] = std::fma(a[i / 8 * 8 + k], b[i % 8 * 8 + k], expected[i]);
  }
  for (const int sm : {89, 90}) {
    const Device device(sm);
    const Buffer result(c);
    check(Module(device.compile("mma.cu")).launch("f64_8", {}, Buffer(a), Buffer(b), result));
    EXPECT_EQ(result.read(), expected);
  }
}

TEST(Mma, MatricesAreStoredAndTransposed) {
  const Device device(90);
  const Module module(device.compile("mma.cu"));
  const auto in = random_bits<uint16_t>(64, 1);
  std::vector<uint16_t> expected(128);
  for (size_t i = 0; i < 64; ++i) expected[i] = expected[64 + i] = in[i % 8 * 8 + i / 8];
  for (const auto& [pitch, conflicts] : {std::pair(1U, 0), {2, 1}, {8, 7}}) {
    ptxsim_reset_counters();
    const Buffer<uint16_t> out(128);
    check(module.launch("transpose", {}, Buffer(in), out, size_t{pitch}));
    EXPECT_EQ(out.read(), expected);
    ptxsim_counters counters;
    ptxsim_read_counters("", &counters);
    EXPECT_EQ(counters.shared_bank_conflicts[PTXSIM_SHARED_STMATRIX], conflicts);
  }
}

TEST(Mma, AmpereHasNoFp8) {
  const Device device(80);
  const Buffer<uint32_t> any(128);
  expect_fault(Module(device.compile("mma.cu")).launch("e4m3_32", {}, any, any, any), CUDA_ERROR_INVALID_PTX,
               {"needs sm_89"});
}

}  // namespace
}  // namespace kernelc::ptxsim
