// kc.quantize and kc.dequantize. The scales come from numerics/, which defines them.
#include "tools/kernelc/check/ops/quantize/recipes.hpp"

#include <bit>

#include "numerics/narrow/block_scales.hpp"
#include "tools/kernelc/check/ops/quantize/fp4.hpp"
#include "tools/kernelc/check/plain/evaluation.hpp"
#include "tools/kernelc/formats/fault.hpp"

namespace kernelc::check::plain {
namespace {

using numerics::MxRounding;

Shape block_of(const std::string& recipe, size_t rank, int64_t rows) {
  if (recipe == "tensor" || recipe == "delayed") return Shape(rank, 0);
  Shape block(rank, 1);
  block.back() = recipe == "mxfp8" ? numerics::kMxBlock : numerics::kScaleBlock;
  if (recipe == "block" && rank > 1) block.end()[-2] = rows;
  return block;
}

class Blocks {
 public:
  Blocks(const Shape& shape, Shape block) : shape_(shape), block_(std::move(block)) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      counts_.push_back(block_[axis] == 0 ? 1 : (shape[axis] + block_[axis] - 1) / block_[axis]);
    }
  }

  const Shape& counts() const { return counts_; }

  int64_t holding(int64_t at) const {
    int64_t block = 0;
    int64_t stride = 1;
    for (size_t axis = shape_.size(); axis-- > 0; at /= shape_[axis], stride *= counts_[axis]) {
      if (block_[axis] != 0) block += at % shape_[axis] / block_[axis] * stride;
    }
    return block;
  }

 private:
  Shape shape_;
  Shape block_;
  Shape counts_;
};

// `rounding` is given for MX scales alone.
template <class Fp8>
numerics::BlockScale<float> scale_for(float largest, std::optional<MxRounding> rounding) {
  if (!rounding) return numerics::float_scale<Fp8>(largest);
  const auto [scale, multiplier] = numerics::mx_scale<Fp8>(std::bit_cast<uint32_t>(largest), *rounding);
  return {scale.to_float(), multiplier};
}

Values quantize(const Value& x, const Blocks& blocks, Dtype format, std::optional<MxRounding> rounding) {
  std::vector<float> largest(count_of(blocks.counts()));
  for (int64_t at = 0; at < x.count(); ++at) {
    const float size = std::abs(static_cast<float>(x[at]));
    float& known = largest[blocks.holding(at)];
    known = std::max(known, std::isfinite(size) ? size : rounding ? INFINITY : 0);
  }
  const auto scale_of = format == Dtype::kE5M2 ? scale_for<numerics::E5M2> : scale_for<numerics::E4M3>;
  const Value scales(rounding ? Dtype::kE8M0 : Dtype::kF32, blocks.counts());
  for (int64_t block = 0; block < scales.count(); ++block) scales[block] = scale_of(largest[block], rounding).scale;
  const Value data(format, x.shape());
  for (int64_t at = 0; at < x.count(); ++at) {
    const auto value = static_cast<float>(x[at]);
    data[at] = std::isfinite(value) ? value * scale_of(largest[blocks.holding(at)], rounding).multiplier : NAN;
  }
  return {data.rounded_to(format), scales};
}

Value dequantize(const Value& data, const Value& scales, const Blocks& blocks, Dtype dtype) {
  Value result(dtype, data.shape());
  result.dequantized = true;
  for (int64_t at = 0; at < data.count(); ++at) result[at] = data[at] * scales[blocks.holding(at)];
  return result;
}

Values quantize_op(const Call& call) {
  if (!is_float(call.types[0].dtype)) return quantize_fp4(call);
  const Value& x = call.inputs[0];
  const auto recipe = call.op.attribute<std::string>(
      "scaling", call.types[1].dtype == Dtype::kE8M0 ? "mxfp8" : call.op.defaults.scaling);
  if (recipe == "delayed") throw formats::Fault("its scale depends on earlier calls, which a check doesn't see");
  std::optional<MxRounding> rounding;
  if (recipe == "mxfp8") {
    rounding = call.op.attribute<std::string>("rounding", "up") == "up" ? MxRounding::kUp : MxRounding::kFloor;
  }
  const Shape block =
      call.op.attributes.contains("block") ? call.integers("block") : block_of(recipe, x.shape().size(), 1);
  return quantize(x, {x.shape(), block}, call.types[0].dtype, rounding);
}

Values dequantize_op(const Call& call) {
  const Value& data = call.inputs[0];
  if (!is_float(data.dtype())) return {dequantize_fp4(call)};
  const Shape block = call.op.attributes.contains("block")
                          ? call.integers("block")
                          : block_of(call.inputs[1].shape().empty() ? "tensor" : "mxfp8", data.shape().size(), 1);
  return {dequantize(data, call.inputs[1], {data.shape(), block}, call.types[0].dtype)};
}

[[maybe_unused]] const bool kHasRecipes =
    register_rules({{"kc.quantize", quantize_op}, {"kc.dequantize", dequantize_op}});

}  // namespace

Value as_quantized(const Value& operand, const std::string& recipe, Dtype format, int64_t block_rows) {
  if (recipe == "none" || is_fp4(recipe) || operand.dequantized) return operand;
  const Blocks blocks(operand.shape(), block_of(recipe, operand.shape().size(), block_rows));
  const auto rounding = recipe == "mxfp8" ? std::optional(MxRounding::kUp) : std::nullopt;
  const Values parts = quantize(operand, blocks, format, rounding);
  return dequantize(parts[0], parts[1], blocks, operand.dtype());
}

Value as_quantized_weights(const Value& weights, const std::string& recipe) {
  if (is_fp4(recipe) && !weights.dequantized) return as_fp4(weights, recipe);
  return as_quantized(weights, recipe, Dtype::kE4M3, numerics::kScaleBlock);
}

}  // namespace kernelc::check::plain
