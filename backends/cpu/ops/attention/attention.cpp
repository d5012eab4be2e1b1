// The op `attention`. A task is a block of a head group's rows, and for decoding also a share of its keys.
#include <algorithm>
#include <cmath>

#include "backends/cpu/core/blocking.hpp"
#include "backends/cpu/core/strided_copy.hpp"
#include "backends/cpu/fusion/expr_kernels.hpp"
#include "backends/cpu/ops/attention/head_group.hpp"

namespace kernelc::cpu {
namespace {

constexpr int64_t kMostQueryRows = 32 * kRowUnit;
constexpr int64_t kMostSplitRows = 4 * kRowUnit;
constexpr int64_t kLeastSplitKeys = 512;

struct AttentionSizes {
  explicit AttentionSizes(const backends::AttentionOp::Launch& launch)
      : batches(launch.sizes.batch),
        key_heads(launch.sizes.key_heads),
        all_rows(launch.sizes.heads * launch.sizes.queries),
        keys(launch.sizes.keys),
        d(launch.sizes.d),
        dv(launch.sizes.dv) {}

  int64_t groups() const { return batches * key_heads; }
  int64_t rows() const { return all_rows / key_heads; }

  int64_t batches;
  int64_t key_heads;
  int64_t all_rows;  // of one sequence. Scratch goes by this, so that it does not grow with fewer key heads
  int64_t keys;
  int64_t d;
  int64_t dv;
};

struct Scratch {
  Scratch(FloatArena& arena, const AttentionSizes& sizes)
      : buffers(arena, lesser(sizes.all_rows, kMostQueryRows), sizes.keys, sizes.d, sizes.dv),
        attended(arena, lesser(sizes.all_rows, kMostQueryRows), sizes.dv) {}

  AttentionBuffers buffers;
  Attended attended;
};

// What the tasks of split keys leave for merging.
class Shares {
 public:
  Shares(void* memory, const AttentionSizes& sizes)
      : memory_(static_cast<char*>(memory)), rows_(lesser(sizes.all_rows, kMostSplitRows)), dv_(sizes.dv) {
    FloatArena arena(nullptr);
    if (sizes.keys >= 2 * kLeastSplitKeys) Attended(arena, rows_, dv_);
    bytes_each_ = arena.bytes_taken();
  }

  int64_t bytes() const { return kSplitTasks * bytes_each_; }
  Attended operator[](int64_t task) const {
    FloatArena arena(memory_ + task * bytes_each_);
    return {arena, rows_, dv_};
  }

 private:
  char* memory_;
  int64_t rows_;
  int64_t dv_;
  int64_t bytes_each_;
};

// exp(score - top), which is 1 where both are the same infinity.
float weight_of(float score, float top) { return score == top ? 1 : std::exp(score - top); }

void merge(const Attended& share, int64_t rows, int64_t dv, const Attended& into) {
  for (int64_t i = 0; i < rows; ++i) {
    const Running added = share.running[i];
    const Running earlier = into.running[i];
    const float top = greater(earlier.top, added.top);
    const float old_weight = weight_of(earlier.top, top);
    const float new_weight = weight_of(added.top, top);
    into.running[i] = {top, earlier.total * old_weight + added.total * new_weight};
    for (int64_t j = 0; j < dv; ++j) into.sums[i][j] = into.sums[i][j] * old_weight + share.sums[i][j] * new_weight;
  }
}

class Attention : public OperationOf<backends::AttentionOp> {
 public:
  using OperationOf::OperationOf;

  size_t scratch_size(const Launch& launch) const override {
    const AttentionSizes sizes(launch);
    return team_for(sizes).scratch_bytes() + Shares(nullptr, sizes).bytes();
  }

  void run(const Launch& launch) const override {
    const AttentionSizes sizes(launch);
    check_lengths(launch, launch.lengths, sizes.keys, KC_COUNTER_BAD_INDEX);
    check_lengths(launch, launch.query_lengths, launch.sizes.queries, KC_COUNTER_BAD_OFFSET);
    if (sizes.groups() == 0 || sizes.rows() == 0) return;
    const int64_t splits =
        sizes.rows() <= kMostSplitRows ? count_splits(sizes.groups(), sizes.keys, kLeastSplitKeys) : 1;
    if (splits > 1) return run_split(launch, sizes, splits);
    run_whole(launch, sizes);
  }

 private:
  Team team_for(const AttentionSizes& sizes) const {
    FloatArena arena(nullptr);
    const Scratch counted(arena, sizes);
    const double per_term = static_cast<double>(sizes.batches) *
                            (static_cast<double>(sizes.all_rows) / (4 * kernels_.lanes) + sizes.key_heads / 2.0);
    return {machine_, per_term * static_cast<double>((sizes.keys + 8) * (sizes.d + sizes.dv)), arena.bytes_taken(),
            kProductBudget};
  }

  HeadGroup group_at(const Launch& launch, const AttentionSizes& sizes, int64_t group) const {
    return {machine_, op_, launch, group / sizes.key_heads, group % sizes.key_heads};
  }

  static void check_lengths(const Launch& launch, const kc_operand* lengths, int64_t most, kc_counter counter) {
    if (lengths == nullptr) return;
    for (int64_t batch = 0; batch < lengths->shape[0]; ++batch) {
      const int32_t length = static_cast<const int32_t*>(lengths->data)[batch * lengths->strides[0]];
      if (length < 0 || length > most) note_fault(launch, counter, batch);
    }
  }

  void run_whole(const Launch& launch, const AttentionSizes& sizes) const {
    // With fewer rows, packing the keys and values would take a tenth of the time.
    constexpr int64_t kLeastRows = 4 * kRowUnit;
    const Team team = team_for(sizes);
    const int64_t for_threads = team.size() > 1 ? divide_up(4 * team.size(), sizes.groups()) : 1;
    const int64_t parts =
        greater(divide_up(sizes.rows(), kMostQueryRows), lesser(for_threads, sizes.rows() / kLeastRows));
    const int64_t height = even_block(sizes.rows(), parts, kRowUnit);
    const int64_t blocks = divide_up(sizes.rows(), height);
    team.run(launch, sizes.groups() * blocks, [&](int64_t task, char* memory) {
      FloatArena arena(memory);
      Scratch scratch(arena, sizes);
      const HeadGroup group = group_at(launch, sizes, task / blocks);
      // Later rows see more keys, so they go first, and the last tasks are short.
      const int64_t first = (blocks - 1 - task % blocks) * height;
      const Interval rows{first, lesser(first + height, sizes.rows())};
      group.attend(rows, group.keys_seen(rows), scratch.buffers, scratch.attended);
      finish(launch, group, task / blocks / sizes.key_heads, rows, scratch.attended);
    });
  }

  void run_split(const Launch& launch, const AttentionSizes& sizes, int64_t splits) const {
    const Team team = team_for(sizes);
    const Shares shares(static_cast<char*>(launch.scratch) + team.scratch_bytes(), sizes);
    const Interval rows{0, sizes.rows()};
    team.run(launch, sizes.groups() * splits, [&](int64_t task, char* memory) {
      FloatArena arena(memory);
      Scratch scratch(arena, sizes);
      const HeadGroup group = group_at(launch, sizes, task / splits);
      const Interval seen = group.keys_seen(rows);
      const int64_t each = even_block(seen.size(), splits, kTileK);
      const int64_t first = seen.first + task % splits * each;
      group.attend(rows, {first, lesser(first + each, seen.end)}, scratch.buffers, shares[task]);
    });
    for (int64_t group = 0; group < sizes.groups(); ++group) {
      const Attended whole = shares[group * splits];
      for (int64_t split = 1; split < splits; ++split)
        merge(shares[group * splits + split], rows.end, sizes.dv, whole);
      finish(launch, group_at(launch, sizes, group), group / sizes.key_heads, rows, whole);
    }
  }

  void store_row(std::span<const float> row, int64_t offset, const kc_operand& out) const {
    uint16_t narrow[backends::AttentionOp::kLargestHead];
    const auto count = static_cast<int64_t>(row.size());
    const int bytes = backends::bytes_of(op_.types.out.element);
    const bool is_narrow = op_.types.out.element != KC_ELEMENT_F32;
    if (is_narrow) expr_kernels(machine_).narrowing(op_.types.out.element)(narrow, row.data(), count);
    copy_strided(static_cast<char*>(out.data) + offset * bytes, {0, out.strides[3]},
                 is_narrow ? static_cast<const void*>(narrow) : row.data(), {0, 1}, 1, count, bytes);
  }

  static float sink_of(const Launch& launch, int64_t head) {
    if (launch.sinks == nullptr) return -INFINITY;
    const kc_operand& sinks = *launch.sinks;
    return static_cast<const float*>(sinks.data)[head * sinks.strides[0]];
  }

  void finish(const Launch& launch, const HeadGroup& group, int64_t batch, const Interval& rows,
              const Attended& attended) const {
    const kc_operand& out = launch.out;
    for (int64_t i = 0; i < rows.size(); ++i) {
      const int64_t head = group.head_of(rows.first + i);
      const auto [top, total] = attended.running[i];
      const float multiplier = 1 / (total + std::exp(sink_of(launch, head) - top));
      const std::span<float> sums(attended.sums[i], out.shape[3]);
      for (float& sum : sums) sum = total == 0 ? 0 : sum * multiplier;
      const int64_t offset =
          batch * out.strides[0] + head * out.strides[1] + group.query_of(rows.first + i) * out.strides[2];
      store_row(sums, offset, out);
    }
  }
};

}  // namespace

std::unique_ptr<Operation> make_attention(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Attention>(machine, op);
}

}  // namespace kernelc::cpu
