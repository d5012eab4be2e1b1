// Every f16 and bf16 value, against the host casts of the toolkit. Programs run on KERNELC_BACKEND.
#include <cuda_fp8.h>
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <kernelc/compiler.hpp>
#include <numeric>

#include "numerics/narrow/block_scales.hpp"

namespace kernelc {
namespace {

using namespace numerics;
using Bytes = std::vector<uint8_t>;
constexpr int64_t kValues = 65536;

class Casts : public ::testing::TestWithParam<std::string> {
 protected:
  static float value(int64_t number) {
    const auto bits = static_cast<uint16_t>(number);
    return GetParam() == "f16" ? __half2float(__ushort_as_half(bits))
                               : __bfloat162float(__ushort_as_bfloat16(bits));
  }

  // The program takes all values as a column, and gives two columns of bytes.
  static std::array<Bytes, 2> run(const char* first, const char* second, const char* body) {
    const Context context;
    const Device device(context);
    const std::string source = fmt::format(
        "!x = tensor<?x?x{}>\n!a = tensor<?x?x{}>\n!b = tensor<?x?x{}>\n"
        "func.func @main(%x: !x) -> (!a, !b) {{ {}\n return %a, %b : !a, !b }}",
        GetParam(), first, second, body);
    const Function function(compile(context, {source, "casts.ir", {device.architecture()}}), device);
    std::vector<uint16_t> all(kValues);
    std::iota(all.begin(), all.end(), 0);
    const std::array memory{device.allocate(2 * kValues), device.allocate(kValues), device.allocate(kValues)};
    device.upload(memory[0].get(), all.data(), 2 * kValues);
    std::array<int64_t, 2> shape{kValues, 1};
    const auto column = [&](int which, DLDataType type) {
      return tensor_value({memory[which].get(), device.location(), 2, type, shape.data()});
    };
    Instance(function).launch(std::array{column(0, function.argument(0).dtype)},
                              std::array{column(1, function.result(0).dtype), column(2, function.result(1).dtype)});
    std::array results{Bytes(kValues), Bytes(kValues)};
    for (const int i : {0, 1}) device.download(results[i].data(), memory[i + 1].get(), kValues);
    return results;
  }
};

// The sign of a NaN is not specified.
bool is_same_fp8(uint8_t got, float x, __nv_fp8_interpretation_t format) {
  const uint8_t sign = std::isnan(x) ? 0x80 : 0;
  return (got | sign) == (__nv_cvt_float_to_fp8(x, __NV_SATFINITE, format) | sign);
}

uint8_t power_of_two(double x, cudaRoundMode rounding) {
  return __nv_cvt_double_to_e8m0(x, __NV_SATFINITE, rounding);
}

TEST_P(Casts, ToFp8) {
  const auto [e4m3, e5m2] =
      run("f8E4M3FN", "f8E5M2", "%a = arith.truncf %x : !x to !a\n%b = arith.truncf %x : !x to !b");
  for (int64_t i = 0; i < kValues; ++i) {
    const float x = value(i);
    ASSERT_TRUE(is_same_fp8(E4M3::nearest(x).bits, x, __NV_E4M3) && is_same_fp8(e4m3[i], x, __NV_E4M3)) << i;
    ASSERT_TRUE(is_same_fp8(E5M2::nearest(x).bits, x, __NV_E5M2) && is_same_fp8(e5m2[i], x, __NV_E5M2)) << i;
  }
}

// The toolkit rounds only down or up, so the nearest is the nearer of those.
TEST_P(Casts, ToE8m0) {
  const auto [of_magnitude, of_value] =
      run("f8E8M0FNU", "f8E8M0FNU",
          "%m = math.absf %x : !x\n%a = arith.truncf %m : !x to !a\n%b = arith.truncf %x : !x to !b");
  for (int64_t i = 0; i < kValues; ++i) {
    const float x = std::abs(value(i));
    const uint8_t below = power_of_two(x, cudaRoundZero);
    const uint8_t nearest = x < 1.5 * E8M0{below}.to_float() ? below : power_of_two(x, cudaRoundPosInf);
    ASSERT_EQ(E8M0::nearest(x).bits, nearest) << i;
    ASSERT_EQ(of_magnitude[i], nearest) << i;
    ASSERT_EQ(of_value[i], value(i) < 0 ? 0xFF : nearest) << i;
  }
}

TEST_P(Casts, ToMxBlocks) {
  for (const bool up : {true, false}) {
    const std::string body =
        fmt::format(R"(%a, %b = kc.quantize %x {{scaling = "mxfp8", rounding = "{}"}} : (!x) -> (!a, !b))",
                    up ? "up" : "floor");
    const auto [data, scales] = run("f8E4M3FN", "f8E8M0FNU", body.c_str());
    for (int64_t i = 0; i < kValues; ++i) {
      const double x = value(i);
      const uint8_t scale = !std::isfinite(x) ? 0xFF
                            : up              ? power_of_two(std::abs(x) / 448, cudaRoundPosInf)
                                              : power_of_two(std::abs(x) / 256, cudaRoundZero);
      ASSERT_EQ(scales[i], scale) << i;
      const float decoded = __bfloat162float(__nv_cvt_e8m0_to_bf16raw(scale));
      ASSERT_TRUE(is_same_fp8(data[i], static_cast<float>(x / decoded), __NV_E4M3)) << i;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Casts, ::testing::Values("f16", "bf16"), [](const auto& info) { return info.param; });

}  // namespace
}  // namespace kernelc
