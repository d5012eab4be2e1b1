// mma.sync.
#include <cmath>

#include "tools/ptxsim/execute/block.hpp"
#include "tools/ptxsim/isa/opcodes.hpp"
#include "tools/ptxsim/isa/tensor/fragments.hpp"
#include "tools/ptxsim/isa/tensor/tensor_core.hpp"

namespace kernelc::ptxsim {
namespace {

constexpr int kRows = 16;
constexpr int kColumns = 8;

// A register of E8M0 scales, and the selectors of its byte and of the lanes of each group of four that supply it.
struct ScaleOperand {
  Slot data, byte, thread;
};

struct Mma {
  MatrixProduct shape;
  std::vector<Slot> d, a, b, c;
  std::vector<ScaleOperand> scales;  // None, or A's and B's.
};

// Group g supplies row or column g from its first chosen lane, and row g + 8 from its second.
void read_scales(Warp& warp, const ScaleOperand& operand, std::span<uint8_t> scales) {
  const size_t lanes_each = scales.size() / kLaneGroups;
  const auto byte = static_cast<uint16_t>(warp.uniform(operand.byte, kAllLanes));
  const auto thread = static_cast<uint16_t>(warp.uniform(operand.thread, kAllLanes));
  if (byte >= sizeof(uint32_t) || thread * lanes_each >= kGroupLanes)
    warp.fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, 0, "a selector of block scales is out of range");
  const uint32_t* words = warp.row(operand.data) + thread * lanes_each;
  for (size_t i = 0; i < scales.size(); ++i)
    scales[i] = words[i % kLaneGroups * kGroupLanes + i / kLaneGroups] >> (8 * byte);
}

LaneMask run_mma(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  if (!warp.whole(lanes)) return lanes;
  const auto& mma = instruction.detail<Mma>();
  alignas(32) uint32_t a[kRows * kMaxProductWords], b[kMaxProductWords * kColumns], c[kRows * kColumns];
  read_a_fragment(warp, mma.a, a);
  read_b_fragment(warp, mma.b, b);
  move_c_fragment<false>(warp, mma.c, c, kColumns);
  MatrixProduct product = mma.shape;
  product.accumulation = accumulation_of(TensorUnit::kMmaSync, warp.block().launch().sm, product.a_type);
  product.a = a;
  product.b = b;
  product.c = c;
  uint8_t a_scales[kRows], b_scales[kColumns];
  if (!mma.scales.empty()) {
    read_scales(warp, mma.scales[0], a_scales);
    read_scales(warp, mma.scales[1], b_scales);
    product.a_scales = a_scales;
    product.b_scales = b_scales;
  }
  multiply_accumulate(product);
  move_c_fragment<true>(warp, mma.d, c, kColumns);
  warp.block().counters.tensor_multiply_adds += product.multiply_adds();
  return 0;
}

// A chain of FMAs in order of k. The fragments are those of the other types, with a double for each word.
LaneMask run_mma_f64(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  if (!warp.whole(lanes)) return lanes;
  const auto& mma = instruction.detail<Mma>();
  const size_t halves = mma.c.size() / 2;
  alignas(32) double c[kRows][kColumns];
  move_c_fragment<false>(warp, mma.c, &c[0][0], kColumns);
  for (size_t step = 0; step < mma.b.size(); ++step) {
    alignas(32) double b[kGroupLanes][kColumns];
    for (int lane = 0; lane < kLanes; ++lane)
      b[lane % kGroupLanes][lane / kGroupLanes] = warp.row<double>(mma.b[step])[lane];
    for (size_t row = 0; row < halves * kLaneGroups; ++row) {
      const double* a =
          warp.row<double>(mma.a[step * halves + row / kLaneGroups]) + row % kLaneGroups * kGroupLanes;
      for (size_t t = 0; t < kGroupLanes; ++t) {
#pragma omp simd
        for (int column = 0; column < kColumns; ++column)
          c[row][column] = std::fma(a[t], b[t][column], c[row][column]);
      }
    }
  }
  move_c_fragment<true>(warp, mma.d, &c[0][0], kColumns);
  warp.block().counters.tensor_multiply_adds += halves * kLaneGroups * kColumns * mma.b.size() * kGroupLanes;
  return 0;
}

// Refuses the types and shapes that do not go together.
void check_form(Decoder& d, const MatrixProduct& shape, Type accumulator) {
  const Type a = shape.a_type;
  const Type b = shape.b_type;
  const auto is_byte = [](Type type) { return type == Type::kS8 || type == Type::kU8; };
  const bool same_family = a == b || (is_fp8(a) && is_fp8(b)) || (is_byte(a) && is_byte(b));
  const Type needed = a == Type::kF64 ? a : is_byte(a) ? Type::kS32 : Type::kF32;
  const bool has_shape =
      a == Type::kF64 ? shape.k_words <= 16 : shape.m == kRows && (shape.k_words == 4 || shape.k_words == 8);
  if (!same_family || accumulator != needed || !has_shape) d.refuse("this form of mma is not simulated");
  if (is_fp8(a)) d.require_sm(89);
  if (a == Type::kF64 && shape.m == kRows) d.require_sm(90);
}

// The forms that name a kind are sm_120's own.
std::vector<ScaleOperand> take_kind(Decoder& d, const MatrixProduct& shape) {
  const int kind = d.take_any({"kind::f8f6f4", "kind::mxf8f6f4"});
  if (kind < 0) return {};
  if (!d.target().has_family(120)) d.refuse("mma with a kind needs the target sm_120a, sm_120f or sm_121a");
  if (!is_fp8(shape.a_type) || shape.k() != 32) d.refuse("this kind takes FP8, in the shape m16n8k32");
  if (kind == 0) return {};
  d.expect("block_scale");
  d.take("scale_vec::1X");
  d.take_type({Type::kUe8m0});
  const auto operand = [&](size_t at) {
    const std::vector<Slot> selectors = d.sources(at + 1, 2, Type::kU16);
    return ScaleOperand{d.source(at, Type::kB32), selectors[0], selectors[1]};
  };
  return {operand(4), operand(6)};
}

void decode_mma(Decoder& d) {
  using enum Type;
  for (const char* modifier : {"sync", "aligned", "row", "col"}) d.expect(modifier);
  const int size = d.choose({"m8n8k4", "m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32"});
  const Type accumulator = d.take_type();
  const auto take_input = [&] { return d.take_type({kS8, kU8, kE4m3, kE5m2, kF16, kBf16, kTf32, kF64}); };
  MatrixProduct shape{size == 0 ? 8 : kRows, kColumns, 0, take_input(), take_input()};
  d.take_type({accumulator});
  const bool is_f64 = shape.a_type == kF64;
  shape.k_words = (2 << std::max(size, 1)) * std::min(bytes_of(shape.a_type), 4U) / 4;
  shape.saturate = accumulator == kS32 && d.take("satfinite");
  if (is_f64) d.take("rn");
  check_form(d, shape, accumulator);
  const Type word = is_f64 ? kB64 : kB32;
  const Mma mma{shape,
                d.destinations(0, shape.m / 4, word),
                d.sources(1, shape.m * shape.k_words / kLanes, word),
                d.sources(2, shape.k_words / 4, word),
                d.sources(3, shape.m / 4, word),
                take_kind(d, shape)};
  d.count_as(is_f64 ? PTXSIM_TENSOR_FP64 : PTXSIM_TENSOR);
  d.emit(is_f64 ? run_mma_f64 : run_mma).details = mma;
}

}  // namespace

Opcodes mma_opcodes() { return {{"mma", decode_mma}}; }

}  // namespace kernelc::ptxsim
