// The scales come from numerics/, which defines them.
#include "tools/kernelc/check/ops/quantize/fp4.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "numerics/narrow/fp4.hpp"

namespace kernelc::check::plain {
namespace {

using numerics::kMxBlock;
using numerics::kNvBlock;
using numerics::MxRounding;

constexpr std::array<Real, 8> kMagnitudes{0, 0.5, 1, 1.5, 2, 3, 4, 6};

Real value_of(int code) { return (code & 8) != 0 ? -kMagnitudes[code & 7] : kMagnitudes[code & 7]; }

int nearest_code(float x) {
  if (std::isnan(x)) return 0;
  int code = 0;
  for (int next = 1; next < std::ssize(kMagnitudes); ++next) {
    const Real middle = (kMagnitudes[next - 1] + kMagnitudes[next]) / 2;
    if (std::abs(x) > middle || (std::abs(x) == middle && next % 2 == 0)) code = next;
  }
  return std::signbit(x) ? code + 8 : code;
}

// Each value's code, and the bits of each block's scale.
struct Coded {
  Coded(const Value& x, int values_each, MxRounding rounding)
      : block(values_each), columns(x.shape().back()), row_blocks((columns + block - 1) / block) {
    const auto magnitude = [&](int64_t at) { return std::abs(static_cast<float>(x[at])); };
    if (block == kNvBlock) {
      float largest = 0;
      for (int64_t at = 0; at < x.count(); ++at)
        largest = std::max(largest, std::isfinite(magnitude(at)) ? magnitude(at) : 0);
      tensor_scale = numerics::nvfp4_tensor_scale(largest);
    }
    for (int64_t first = 0, end = 0; first < x.count(); first = end) {
      end = first + std::min<int64_t>(block, columns - first % columns);
      uint32_t largest = 0;
      for (int64_t at = first; at < end; ++at) largest = std::max(largest, std::bit_cast<uint32_t>(magnitude(at)));
      const auto [scale, multiplier] = block == kMxBlock ? numerics::mxfp4_scale(largest, rounding)
                                                         : numerics::nvfp4_scale(largest, tensor_scale);
      scales.push_back(scale);
      for (int64_t at = first; at < end; ++at)
        codes.push_back(nearest_code(static_cast<float>(x[at]) * multiplier));
    }
  }

  int block;
  int64_t columns;
  int64_t row_blocks;
  float tensor_scale = 1;
  std::vector<int> codes;
  std::vector<uint8_t> scales;
};

Shape with_columns(Shape shape, int64_t columns) {
  shape.back() = columns;
  return shape;
}

}  // namespace

Values quantize_fp4(const Call& call) {
  const Value& x = call.inputs[0];
  const bool is_nvfp4 = call.types.size() > 2;
  const Coded coded(
      x, is_nvfp4 ? kNvBlock : kMxBlock,
      call.op.attribute<std::string>("rounding", "up") == "up" ? MxRounding::kUp : MxRounding::kFloor);
  const int64_t row_bytes = (coded.columns + 1) / 2;
  const Value data = call.result(with_columns(x.shape(), row_bytes));
  for (int64_t at = 0; at < data.count(); ++at) {
    const int64_t column = at % row_bytes * 2;
    const int* pair = &coded.codes[at / row_bytes * coded.columns + column];
    data[at] = wrapped_to(data.dtype(), pair[0] + (column + 1 < coded.columns ? 16 * pair[1] : 0));
  }
  const Value scales = call.result(with_columns(x.shape(), coded.row_blocks), 1);
  for (int64_t at = 0; at < scales.count(); ++at) {
    const uint8_t bits = coded.scales[at];
    scales[at] = is_float(scales.dtype()) ? numerics::fp4_scale_value(coded.block, bits) : static_cast<float>(bits);
  }
  if (!is_nvfp4) return {data, scales};
  const Value tensor_scale = call.result({}, 2);
  tensor_scale[0] = coded.tensor_scale;
  return {data, scales, tensor_scale};
}

Value dequantize_fp4(const Call& call) {
  const Value& data = call.inputs[0];
  const Value& scales = call.inputs[1];
  const Shape given = call.integers("block");
  const bool is_nvfp4 =
      scales.dtype() == Dtype::kE4M3 || call.inputs.size() > 2 || (!given.empty() && given.back() == kNvBlock);
  const int block = is_nvfp4 ? kNvBlock : kMxBlock;
  const int64_t columns = 2 * data.shape().back();
  Value result = call.result(with_columns(data.shape(), columns));
  result.dequantized = true;
  for (int64_t at = 0; at < result.count(); ++at) {
    Real scale = scales[at / columns * scales.shape().back() + at % columns / block];
    if (!is_float(scales.dtype())) scale = numerics::fp4_scale_value(block, static_cast<uint8_t>(scale));
    if (call.inputs.size() > 2) scale *= call.inputs[2][at / (result.count() / call.inputs[2].count())];
    // A backend rounds that product.
    if (!call.is_reference() && result.dtype() != Dtype::kF64) scale = static_cast<float>(scale);
    result[at] = value_of(static_cast<uint8_t>(static_cast<int>(data[at / 2])) >> at % 2 * 4) * scale;
  }
  return result;
}

Value as_fp4(const Value& weights, const std::string& recipe) {
  const Coded coded(weights, recipe == "nvfp4" ? kNvBlock : kMxBlock, MxRounding::kUp);
  Value result(weights.dtype(), weights.shape());
  for (int64_t at = 0; at < result.count(); ++at) {
    const uint8_t scale = coded.scales[at / coded.columns * coded.row_blocks + at % coded.columns / coded.block];
    result[at] = value_of(coded.codes[at]) * numerics::fp4_scale_value(coded.block, scale) * coded.tensor_scale;
  }
  return result;
}

}  // namespace kernelc::check::plain
