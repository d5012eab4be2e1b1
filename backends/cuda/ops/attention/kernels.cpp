#include "backends/cuda/ops/attention/kernels.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <ranges>

#include "backends/cuda/host/expr_source.hpp"
#include "backends/cuda/ops/attention/cache_shape.hpp"

namespace kernelc::cuda {
namespace {

constexpr int kLargest = backends::AttentionOp::kLargestHead;
constexpr int kFewRows = 64;
constexpr int kManyRows = 128;
static_assert(CacheShape::kRows == kFewRows);

constexpr std::array kInputs{"F32", "F16", "Bf16", "Tensor", "Block", "Mxfp8"};

AttentionInputs inputs_of(const backends::AttentionOp& op) {
  using enum AttentionInputs;
  if (op.scaling == backends::Scaling::kTensor) return kTensor;
  if (op.scaling == backends::Scaling::kBlock) return kBlock;
  if (op.scaling == backends::Scaling::kMxfp8) return kMxfp8;
  if (op.element == KC_ELEMENT_F32) return kF32;
  return op.element == KC_ELEMENT_F16 ? kF16 : kBf16;
}

bool is_16_bit(AttentionInputs inputs) {
  return inputs == AttentionInputs::kF16 || inputs == AttentionInputs::kBf16;
}

// The others need registers for a second set of sums, and leave further values to another block.
int most_values(AttentionInputs inputs) { return is_16_bit(inputs) ? kLargest : 128; }

// See PlainAttention, in tile.cuh.
std::string features_source(const backends::AttentionOp& op) {
  std::string members;
  if (op.has_bias) members += fmt::format("  using Bias = {};\n", device_type(op.types.bias.element));
  if (op.scores) members += "  using ScoreExpr = ScoreWork;\n";
  const auto set = [&](std::string_view name, bool holds) {
    if (holds) members += fmt::format("  static constexpr bool {} = true;\n", name);
  };
  set("kPacksQueries", op.has_query_offsets);
  set("kPacksKeys", op.has_key_offsets);
  set("kIsPaged", op.has_page_table);
  set("kPassesLength", op.has_page_table || (op.has_bias && op.has_lengths));
  return fmt::format("{}struct AttentionFeatures : PlainAttention {{\n{}}};\n",
                     op.scores ? expr_source("ScoreWork", *op.scores) : "", members);
}

}  // namespace

AttentionKernels::AttentionKernels(const Target& target, const backends::AttentionOp& op)
    : loop_(inputs_of(op) == AttentionInputs::kF32 || op.fp8_cache ? MainLoop::kMmaSync : target.loop),
      inputs_(inputs_of(op)),
      cache_(op.fp8_cache ? op.types.k.element : KC_ELEMENT_NONE),
      has_bias_(op.has_bias),
      features_(features_source(op)) {
  for (const int size : {64, 128, kLargest}) {
    const int64_t d = op.head_size == 0 ? size : op.head_size;
    const int64_t dv = op.value_size == 0 ? size : op.value_size;
    if (loop_ != MainLoop::kMmaSync) add(d, dv, kManyRows, true);
    if (loop_ == MainLoop::kMmaSync && is_16_bit(inputs_) && !op.fp8_cache && std::max(d, dv) <= 128)
      add(d, dv, kManyRows, false);
    // Beside TMA, only the largest is kept, for the layouts that TMA can't address.
    if (loop_ == MainLoop::kMmaSync || size == kLargest) add(d, dv, kFewRows, false);
  }
}

void AttentionKernels::add(int64_t d, int64_t dv, int rows, bool by_tma) {
  AttentionShape shape{inputs_, static_cast<int>(round_up(d, 32)), 0, rows, by_tma};
  if (shape.is_8_bit() && d > 128) shape.head = kLargest;
  shape.values = std::clamp<int>(std::bit_ceil<uint32_t>(dv), 64, most_values(inputs_));
  if (std::ranges::count(shapes_, shape) == 0) shapes_.push_back(shape);
}

Kernel AttentionKernels::cache_kernel(const AttentionShape& shape) const {
  return {"attention_cache",
          fmt::format("AttentionInputs::k{}, {}, {}, {}", kInputs.at(static_cast<size_t>(inputs_)),
                      cache_ == KC_ELEMENT_F8E5M2 ? 5 : 4, shape.head, shape.values),
          AttentionShape::kMmaThreads, CacheShape{shape.head, shape.values}.shared_bytes()};
}

TranslationUnit AttentionKernels::unit() const {
  static constexpr std::array kFiles{"attention/mma.cuh", "attention/wgmma.cuh", "attention/tcgen05.cuh"};
  static constexpr std::array kFunctions{"attention_mma", "attention_wgmma", "attention_tcgen05"};
  const auto loop = static_cast<size_t>(loop_);
  std::vector<Kernel> kernels;
  kernels.reserve(shapes_.size() + 2);
  for (const AttentionShape& shape : shapes_) {
    if (cache_ != KC_ELEMENT_NONE) {
      kernels.push_back(cache_kernel(shape));
      continue;
    }
    kernels.emplace_back(kFunctions.at(shape.by_tma ? loop : 0),
                         fmt::format("AttentionInputs::k{}, {}, {}, {}", kInputs.at(static_cast<size_t>(inputs_)),
                                     shape.head, shape.values, shape.rows),
                         shape.by_tma ? AttentionShape::kTmaThreads : AttentionShape::kMmaThreads,
                         shape.shared_bytes());
  }
  kernels.emplace_back("attention_merge");
  if (has_bias_)
    kernels.emplace_back("attention_survey", "AttentionFeatures", BiasSurvey::kThreads).is_helper = true;
  return generated_unit("attention", cache_ != KC_ELEMENT_NONE ? "attention/cache.cuh" : kFiles.at(loop),
                        std::move(kernels), features_);
}

int AttentionKernels::tile_keys(const AttentionShape& shape) const {
  return cache_ == KC_ELEMENT_NONE ? shape.keys() : CacheShape{shape.head, shape.values}.keys();
}

int AttentionKernels::fewest_tile_keys() const {
  return std::ranges::min(shapes_ | std::views::transform([&](const auto& shape) { return tile_keys(shape); }));
}

size_t AttentionKernels::choose(const AttentionArguments& job, int64_t sequence_rows, bool fits_tma) const {
  const auto takes = [&](const AttentionShape& shape) {
    return job.d <= shape.head && std::min(job.dv, most_values(inputs_)) <= shape.values &&
           (shape.by_tma ? fits_tma : shape.rows == kFewRows || sequence_rows > kFewRows);
  };
  return std::ranges::find_if(shapes_, takes) - shapes_.begin();
}

}  // namespace kernelc::cuda
