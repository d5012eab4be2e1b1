// attention: describes the tensors, picks a kernel, and shares out the rows and keys among blocks.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <numbers>
#include <numeric>

#include "backends/common/fusion/expr_slots.hpp"
#include "backends/cuda/host/operands.hpp"
#include "backends/cuda/host/tensor_map.hpp"
#include "backends/cuda/ops/attention/kernels.hpp"

namespace kernelc::cuda {
namespace {

using backends::AttentionOp;

// So that a sum of two indices fits 32 bits.
constexpr int64_t kLargestCount = (int64_t{1} << 30) - 1;

int32_t count_of(std::string_view what, size_t count) {
  if (count <= kLargestCount) return static_cast<int32_t>(count);
  throw plugin::Failure(KC_PLUGIN_UNSUPPORTED,
                        fmt::format("attention: {} {} are more than the limit of {}", count, what, kLargestCount));
}

// One of the launch's tensors, with strides in bytes. An axis of one element is given a stride that suits everyone.
struct Operand {
  explicit Operand(const kc_operand& operand, bool transposed = false) : data(operand.data) {
    const int bytes = backends::bytes_of(operand.element);
    for (int axis = 0; axis < 4; ++axis) {
      const int from = transposed && axis >= 2 ? 5 - axis : axis;
      sizes[axis] = operand.shape[from];
      strides[axis] = sizes[axis] > 1 ? operand.strides[from] * bytes : axis == 3 ? bytes : 16;
    }
    const auto places = reinterpret_cast<uintptr_t>(data) | strides[0] | strides[1] | strides[2];
    if (strides[3] == bytes && places % 4 == 0) alignment = places % 16 == 0 ? 16 : 4;
  }

  HeadTensor view() const {
    return {static_cast<uint8_t*>(data), strides[0], strides[1], strides[2], strides[3], alignment};
  }

  // With a stride of 0 for each axis along which it does not vary, but the last.
  HeadTensor broadcast_view() const {
    const auto stride = [&](int axis) { return sizes[axis] > 1 ? strides[axis] : 0; };
    return {static_cast<uint8_t*>(data), stride(0), stride(1), stride(2), strides[3], alignment};
  }

  bool fits_tma() const {
    return alignment == 16 && std::ranges::min(sizes) > 0 && std::ranges::min(strides) > 0 &&
           std::ranges::max(strides) < int64_t{1} << 40;
  }

  TensorMap map(const TensorMaps& maps, int box_heads, int box_rows) const {
    return maps.heads(data, {sizes[3] * strides[3], sizes[1], sizes[2], sizes[0]},
                      {1, strides[1], strides[2], strides[0]}, box_heads, box_rows);
  }

  void* data;
  std::array<int64_t, 4> sizes{};
  std::array<int64_t, 4> strides{};
  int32_t alignment = 0;
};

// Keys are split only where there are too few rows to fill the device, so the parts' rows have a fixed bound.
struct PartLimits {
  static constexpr int64_t kMostRows = 16384;

  explicit PartLimits(const AttentionOp::Launch& launch) {
    constexpr int64_t kMostParts = 64;
    constexpr int64_t kLeastKeys = 256;
    const AttentionOp::Launch::Sizes& sizes = launch.sizes;
    rows = std::min<int64_t>(size_product({sizes.batch, sizes.heads, sizes.queries}), kMostRows);
    by_keys = std::min(AttentionOp::key_places(launch) / kLeastKeys, kMostParts);
    row_bytes = (sizes.dv + AttentionArguments::kStateColumns) * int64_t{sizeof(float)};
  }

  int64_t parts() const { return std::min(by_keys, kMostRows / rows); }
  size_t scratch_bytes() const { return by_keys < 2 ? 0 : std::min(rows * by_keys, kMostRows) * row_bytes; }

  int64_t rows;
  int64_t by_keys;
  int64_t row_bytes;
};

// Of one head. SequenceTile::at says why packed queries take more.
int64_t count_row_tiles(const AttentionOp::Launch& launch, int64_t item_rows) {
  const int64_t rows = size_product({launch.sizes.heads / launch.sizes.key_heads, launch.sizes.queries});
  if (launch.query_offsets == nullptr) return divide_up(rows, item_rows);
  return rows / item_rows + AttentionOp::count_sequences(launch) + 2;
}

// The mean over the sequences of the rows of a tensor that `offsets` may pack.
int64_t per_sequence(int64_t rows, const kc_operand* offsets) {
  return offsets == nullptr ? rows : divide_up(rows, std::max<int64_t>(offsets->shape[0] - 1, 1));
}

// The count with which the busiest of `blocks` has least to do. Starting an item and merging each cost about as
// much as so many keys.
int choose_parts(int64_t items, int64_t keys, int64_t blocks, int64_t most) {
  constexpr int64_t kOverheadKeys = 128;
  const auto load = [&](int parts) {
    return divide_up(items * parts, blocks) * (divide_up(keys, parts) + kOverheadKeys) +
           (parts > 1 ? 2 * kOverheadKeys : 0);
  };
  int best = 1;
  for (int parts = 2; parts <= most; ++parts) {
    if (load(parts) < load(best)) best = parts;
  }
  return best;
}

// Whether the busiest of `blocks` finishes sooner if its items have two tiles of rows. They share their keys and
// values and fill each other's waits, so they are taken to cost one and a half times as much as one.
bool pairs_row_tiles(int64_t tiles, int64_t copies, int64_t blocks) {
  return 3 * divide_up(divide_up(tiles, 2) * copies, blocks) < 2 * divide_up(tiles * copies, blocks);
}

class Attention : public OperationOf<AttentionOp> {
 public:
  Attention(const Target& target, const plugin::Op& source) : OperationOf(target, source), kernels_(target, op()) {
    if (op().scores) slots_.emplace(*op().scores);
  }

  TranslationUnit unit() const override { return kernels_.unit(); }

  size_t scratch_size(const Launch& launch) const override {
    return PartLimits(launch).scratch_bytes() + most_survey_bytes(launch);
  }

  void launch(const Launch& launch, Queue& queue) const override {
    const Operand q(launch.q);
    const Operand k(launch.k);
    const Operand v(launch.v, op().scaling != backends::Scaling::kNone);
    AttentionArguments job = job_of(launch);
    job.q = q.view();
    job.k = k.view();
    job.v = v.view();
    // A box lies within one page, and holds whole periods of the swizzle.
    const int page_box_lines = std::gcd(job.page_size.value, TmaShape::kBoxSide);
    const bool fits_tma = q.fits_tma() && k.fits_tma() && v.fits_tma() && job.group.value <= TmaShape::kRows &&
                          (!op().has_page_table || page_box_lines >= 8);
    const size_t kernel = kernels_.choose(job, per_sequence(job.rows(), launch.query_offsets), fits_tma);
    const AttentionShape& shape = kernels_.shape(kernel);
    share_out(launch, shape, queue.multiprocessors(), job);
    if (op().has_bias) survey(launch, kernels_.tile_keys(shape), queue, job);
    if (shape.by_tma) {
      const TensorMaps maps(queue.driver(), target().loop);
      const TmaAttentionArguments arguments{
          q.map(maps, job.group.value, job.tile_rows / job.group.value),
          k.map(maps, 1, op().has_page_table ? page_box_lines : shape.keys()),
          v.map(maps, 1, op().has_page_table ? page_box_lines : shape.v_box_lines()), page_box_lines, job};
      // Only the device knows the lengths, so only its own scheduler of blocks can balance them.
      if (!op().has_lengths && !op().has_query_lengths) {
        queue.start_persistent(kernel, job.items, arguments);
      } else {
        queue.start(kernel, job.items, arguments);
      }
    } else {
      queue.start_whole(kernel, job.items, job);
    }
    if (job.parts.value > 1) {
      const int64_t elements = int64_t{job.batch} * job.key_heads.value * job.rows() * job.dv;
      queue.start(kernels_.merger(), divide_up(elements, kBlockThreads), job);
    }
  }

 private:
  AttentionArguments job_of(const Launch& launch) const {
    const Launch::Sizes& sizes = launch.sizes;
    count_of("heads in the batch", size_product({sizes.batch, sizes.heads}));
    count_of("queries for one key head", size_product({sizes.heads / sizes.key_heads, sizes.queries}));
    count_of("sequences", AttentionOp::count_sequences(launch));
    count_of("pages", op().has_page_table ? sizes.key_batch : 0);
    const int64_t keys = count_of("keys", AttentionOp::key_places(launch));
    const double scale = op().scale_for(sizes.d);
    AttentionArguments job{.out = Operand(launch.out).view(),
                           .sequences = op().sequences<int32_t>(launch),
                           .batch = static_cast<int32_t>(sizes.batch),
                           .key_heads = Divider::by(sizes.key_heads),
                           .group = Divider::by(sizes.heads / sizes.key_heads),
                           .page_size = Divider::by(std::clamp<int64_t>(sizes.keys, 1, kLargestCount)),
                           .d = static_cast<int32_t>(sizes.d),
                           .dv = static_cast<int32_t>(sizes.dv),
                           .window = static_cast<int32_t>(std::min(op().window, std::max(keys, sizes.queries))),
                           .scale = static_cast<float>(scale * std::numbers::log2e),
                           .natural_scale = static_cast<float>(scale),
                           .output = op().types.out.element == KC_ELEMENT_F32   ? Element::kF32
                                     : op().types.out.element == KC_ELEMENT_F16 ? Element::kF16
                                                                                : Element::kBf16};
    if (op().has_lengths || op().has_query_lengths || op().has_query_offsets || op().has_key_offsets ||
        op().has_page_table) {
      job.bad_index = counter_of(launch, KC_COUNTER_BAD_INDEX);
      job.bad_offset = counter_of(launch, KC_COUNTER_BAD_OFFSET);
    }
    if (op().has_bias) job.bias = Operand(*launch.bias).broadcast_view();
    if (slots_) job.scores = slots_->bind(launch);
    if (launch.sinks != nullptr) {
      job.sinks = data_of<float>(*launch.sinks);
      job.sink_stride = launch.sinks->strides[0];
    }
    if (op().scaling != backends::Scaling::kNone) add_scales(launch, job);
    if (op().fp8_cache) {
      job.k_scales = Operand(*launch.k_row_scales).view();
      job.v_scales = Operand(*launch.v_row_scales).view();
    }
    return job;
  }

  void add_scales(const Launch& launch, AttentionArguments& job) const {
    job.q_scales = Operand(*launch.q_scales).view();
    job.k_scales = Operand(*launch.k_scales).view();
    job.v_scales = Operand(*launch.v_scales, true).view();
    if (op().scaling == backends::Scaling::kTensor) job.value_scale = data_of<float>(*launch.v_scales);
  }

  void share_out(const Launch& launch, const AttentionShape& shape, int64_t multiprocessors,
                 AttentionArguments& job) const {
    constexpr int64_t kSectionBytes = 32 << 20;
    const int64_t heads = int64_t{job.batch} * job.key_heads.value;
    // A box of TMA holds whole queries.
    job.tile_rows = shape.by_tma ? shape.rows / job.group.value * job.group.value : shape.rows;
    job.slices = Divider::by(divide_up(job.dv, shape.values));
    // Packed sequences are taken to be of one length.
    const int64_t rows = per_sequence(job.rows(), launch.query_offsets);
    const int64_t copies = size_product({std::max(job.sequences.count, 1), job.key_heads.value, job.slices.value});
    const bool pairs = target().loop == MainLoop::kTcgen05 && shape.most_row_tiles() == 2 &&
                       pairs_row_tiles(divide_up(rows, job.tile_rows), copies, multiprocessors);
    job.item_rows = pairs ? 2 * job.tile_rows : job.tile_rows;
    job.row_tiles = count_of("tiles", count_row_tiles(launch, job.item_rows));

    const PartLimits limits(launch);
    const int64_t keys = per_sequence(job.keys(), launch.key_offsets);
    const int64_t seen = job.window == 0 ? keys : std::min(keys, job.window + rows / job.group.value);
    job.parts = Divider::by(choose_parts(copies * divide_up(rows, job.item_rows), seen,
                                         multiprocessors * (shape.by_tma ? 1 : 2), limits.parts()));
    job.items = count_of("tiles", size_product({heads, job.row_tiles, job.slices.value, job.parts.value}));
    if (job.parts.value > 1) {
      const int64_t head_bytes = job.queries() * limits.row_bytes;
      job.partial = {static_cast<uint8_t*>(launch.scratch), head_bytes * job.key_heads.value * job.group.value,
                     head_bytes, limits.row_bytes, sizeof(float)};
    }

    const int64_t key_bytes = int64_t{job.keys()} * (job.d + job.dv) * shape.element_bytes();
    const int64_t section_heads =
        std::clamp<int64_t>(std::bit_floor<uint64_t>(kSectionBytes / std::max<int64_t>(key_bytes, 1)), 1, heads);
    job.sections = divide_up(heads, section_heads);
    job.section_heads = Divider::by(section_heads);
    job.last_section_heads = Divider::by(heads - (job.sections - 1) * section_heads);
    job.section_tiles = Divider::by(section_heads * job.row_tiles);
  }

  // Scratch is sized before the strides are known, so as if the bias were not broadcast: at most a byte for each
  // 1,024 scores.
  size_t most_survey_bytes(const Launch& launch) const {
    if (!op().has_bias) return 0;
    constexpr int64_t kFewestRows = 64;
    const Launch::Sizes& sizes = launch.sizes;
    const int64_t ragged = op().has_query_offsets ? AttentionOp::count_sequences(launch) + 2 : 1;
    const int64_t lines =
        size_product({sizes.heads, sizes.queries}) / kFewestRows + size_product({sizes.key_heads, ragged});
    const int64_t key_tiles = divide_up(AttentionOp::key_places(launch), kernels_.fewest_tile_keys());
    return size_product({sizes.batch, lines, round_up(key_tiles, BiasSurvey::kInWord)});
  }

  // With one tile of keys, reading the bias in the main loop takes less time than starting another kernel.
  void survey(const Launch& launch, int tile_keys, Queue& queue, AttentionArguments& job) const {
    const int64_t key_tiles = divide_up(job.keys(), tile_keys);
    if (key_tiles < 2) return;
    const int64_t batch = job.bias.batch_stride == 0 ? 1 : job.batch;
    const int64_t key_heads = job.bias.head_stride == 0 ? 1 : job.key_heads.value;
    const int64_t row_tiles = job.bias.row_stride == 0 ? 1 : job.row_tiles;
    const int64_t line = round_up(key_tiles, BiasSurvey::kInWord);
    job.survey = {.findings = {static_cast<uint8_t*>(launch.scratch) + PartLimits(launch).scratch_bytes(),
                               batch > 1 ? key_heads * row_tiles * line : 0, key_heads > 1 ? row_tiles * line : 0,
                               row_tiles > 1 ? line : 0, 1},
                  .key_heads = Divider::by(key_heads),
                  .row_tiles = Divider::by(row_tiles),
                  .key_tiles = Divider::by(key_tiles),
                  .row_runs = Divider::by(tile_keys / BiasSurvey::kRun),
                  .tiles = count_of("tiles of the bias", size_product({batch, key_heads, row_tiles, key_tiles}))};
    queue.start(kernels_.surveyor(), job.survey.tiles, job);
  }

  AttentionKernels kernels_;
  std::optional<backends::ExprSlots> slots_;
};

}  // namespace

std::unique_ptr<Operation> make_attention(const Target& target, const plugin::Op& op) {
  return std::make_unique<Attention>(target, op);
}

}  // namespace kernelc::cuda
