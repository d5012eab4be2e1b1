// The op `attention`. A task is a block of a head group's rows, and for decoding also a share of its keys.
#include <algorithm>
#include <cmath>
#include <optional>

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
        sequences(backends::AttentionOp::count_sequences(launch)),
        key_heads(launch.sizes.key_heads),
        all_rows(launch.sizes.heads * launch.sizes.queries),
        keys(backends::AttentionOp::key_places(launch)),
        d(launch.sizes.d),
        dv(launch.sizes.dv),
        is_paged(launch.page_table != nullptr) {}

  int64_t groups() const { return sequences * key_heads; }

  int64_t batches;  // of q
  int64_t sequences;
  int64_t key_heads;
  int64_t all_rows;  // of one batch. Scratch goes by this, so that it does not grow with fewer key heads
  int64_t keys;
  int64_t d;
  int64_t dv;
  bool is_paged;
};

struct Scratch {
  Scratch(FloatArena& arena, const AttentionSizes& sizes, const std::optional<Interpreter>& formula)
      : buffers(arena, lesser(sizes.all_rows, kMostQueryRows), sizes.keys, sizes.d, sizes.dv, sizes.is_paged),
        attended(arena, lesser(sizes.all_rows, kMostQueryRows), sizes.dv),
        for_formula(arena.take(formula ? formula->scratch_bytes() / int64_t{sizeof(float)} : 0)) {}

  AttentionBuffers buffers;
  Attended attended;
  float* for_formula;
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
  Attention(const Machine& machine, const plugin::Op& op) : OperationOf(machine, op) {
    if (op_.scores) formula_.emplace(machine, *op_.scores);
  }

  size_t scratch_size(const Launch& launch) const override {
    const AttentionSizes sizes(launch);
    return team_for(sizes).scratch_bytes() + Shares(nullptr, sizes).bytes();
  }

  void run(const Launch& launch) const override {
    Job job{launch, AttentionSizes(launch), op_.sequences<int64_t>(launch)};
    const Sequences& sequences = job.sequences;
    for (int64_t i = 0; i < sequences.count; ++i) {
      if (sequences.has_bad_offset(i)) note_fault(launch, KC_COUNTER_BAD_OFFSET, i);
      if (sequences.has_bad_index(i, op_.window)) note_fault(launch, KC_COUNTER_BAD_INDEX, i);
      job.rows = greater(job.rows, sequences.queries_of(i).count * (launch.sizes.heads / launch.sizes.key_heads));
    }
    if (op_.has_query_offsets) clear_rows_of_no_sequence(launch, sequences.packed_queries());
    if (job.rows == 0) return;
    const int64_t splits =
        job.rows <= kMostSplitRows ? count_splits(job.sizes.groups(), job.sizes.keys, kLeastSplitKeys) : 1;
    if (splits > 1) return run_split(job, splits);
    run_whole(job);
  }

 private:
  struct Job {
    const Launch& launch;
    AttentionSizes sizes;
    Sequences sequences;
    int64_t rows = 0;  // of the longest head group
  };

  Team team_for(const AttentionSizes& sizes) const {
    FloatArena arena(nullptr);
    const Scratch counted(arena, sizes, formula_);
    const double per_term =
        static_cast<double>(sizes.batches) * static_cast<double>(sizes.all_rows) / (4 * kernels_.lanes) +
        static_cast<double>(sizes.groups()) / 2;
    return {machine_, per_term * static_cast<double>((sizes.keys + 8) * (sizes.d + sizes.dv)), arena.bytes_taken(),
            kProductBudget};
  }

  HeadGroup group_at(const Job& job, int64_t group) const {
    return {machine_, op_, job.launch, job.sequences, group / job.sizes.key_heads, group % job.sizes.key_heads};
  }

  // Calls work(task, group, scratch) for each of that many tasks of every head group.
  template <class Work>
  void run_tasks(const Job& job, const Team& team, int64_t each, const Work& work) const {
    const ExprArguments arguments = formula_ ? formula_->bind(job.launch) : ExprArguments{};
    team.run(job.launch, job.sizes.groups() * each, [&](int64_t task, char* memory) {
      FloatArena arena(memory);
      Scratch scratch(arena, job.sizes, formula_);
      std::optional<Evaluator> evaluator;
      if (formula_) scratch.buffers.formula = &evaluator.emplace(*formula_, arguments, scratch.for_formula);
      work(task, group_at(job, task / each), scratch);
    });
  }

  void run_whole(const Job& job) const {
    // With fewer rows, packing the keys and values would take a tenth of the time.
    constexpr int64_t kLeastRows = 4 * kRowUnit;
    const Team team = team_for(job.sizes);
    const int64_t for_threads = team.size() > 1 ? divide_up(4 * team.size(), job.sizes.groups()) : 1;
    const int64_t parts = greater(divide_up(job.rows, kMostQueryRows), lesser(for_threads, job.rows / kLeastRows));
    const int64_t height = even_block(job.rows, parts, kRowUnit);
    const int64_t blocks = divide_up(job.rows, height);
    run_tasks(job, team, blocks, [&](int64_t task, const HeadGroup& group, Scratch& scratch) {
      // Later rows see more keys, so they go first, and the last tasks are short.
      const int64_t first = (blocks - 1 - task % blocks) * height;
      const Interval rows = Interval{first, first + height}.cut_to({0, group.rows()});
      if (rows.size() == 0) return;
      group.attend(rows, group.keys_seen(rows), scratch.buffers, scratch.attended);
      finish(job.launch, group, rows, scratch.attended);
    });
  }

  void run_split(const Job& job, int64_t splits) const {
    const Team team = team_for(job.sizes);
    const Shares shares(static_cast<char*>(job.launch.scratch) + team.scratch_bytes(), job.sizes);
    std::array<Interval, kSplitTasks> seen{};
    int64_t most_seen = 0;
    for (int64_t index = 0; index < job.sizes.groups(); ++index) {
      const HeadGroup group = group_at(job, index);
      seen[index] = group.keys_seen({0, group.rows()});
      most_seen = greater(most_seen, seen[index].size());
    }
    // A cache may be far longer than what its sequences hold so far.
    splits = lesser(splits, divide_up(greater<int64_t>(most_seen, 1), kTileK));
    run_tasks(job, team, splits, [&](int64_t task, const HeadGroup& group, Scratch& scratch) {
      const Interval keys = seen[task / splits];
      const int64_t each = even_block(keys.size(), splits, kTileK);
      const int64_t first = keys.first + task % splits * each;
      group.attend({0, group.rows()}, Interval{first, first + each}.cut_to(keys), scratch.buffers, shares[task]);
    });
    for (int64_t index = 0; index < job.sizes.groups(); ++index) {
      const HeadGroup group = group_at(job, index);
      const Attended whole = shares[index * splits];
      for (int64_t split = 1; split < splits; ++split)
        merge(shares[index * splits + split], group.rows(), job.sizes.dv, whole);
      finish(job.launch, group, {0, group.rows()}, whole);
    }
  }

  // Rows of one head, from that offset on.
  void store_rows(const FloatRows& rows, int64_t count, int64_t offset, const kc_operand& out) const {
    const int bytes = backends::bytes_of(out.element);
    const auto place = [&](int64_t row) {
      return static_cast<char*>(out.data) + (offset + row * out.strides[2]) * bytes;
    };
    if (out.element == KC_ELEMENT_F32)
      return copy_strided(place(0), {out.strides[2], out.strides[3]}, rows.data, {rows.stride, 1}, count,
                          out.shape[3], bytes);
    const Convert narrow = expr_kernels(machine_).narrowing(out.element);
    uint16_t staged[backends::AttentionOp::kLargestHead];
    for (int64_t row = 0; row < count; ++row) {
      narrow(out.strides[3] == 1 ? static_cast<void*>(place(row)) : staged, rows[row], out.shape[3]);
      if (out.strides[3] != 1)
        copy_strided(place(row), {0, out.strides[3]}, staged, {0, 1}, 1, out.shape[3], bytes);
    }
  }

  void clear_rows_of_no_sequence(const Launch& launch, numerics::KeyRange<int64_t> packed) const {
    float zeros[backends::AttentionOp::kLargestHead] = {};
    const kc_operand& out = launch.out;
    for (const Interval rows : {Interval{0, packed.first}, Interval{packed.end, launch.sizes.queries}}) {
      for (int64_t head = 0; rows.size() > 0 && head < launch.sizes.heads; ++head)
        store_rows({zeros, 0}, rows.size(), head * out.strides[1] + rows.first * out.strides[2], out);
    }
  }

  void finish(const Launch& launch, const HeadGroup& group, const Interval& rows, const Attended& attended) const {
    const AttentionKernels& kernels = attention_kernels(machine_);
    for (int64_t i = 0; i < rows.size(); ++i) {
      auto [top, total] = attended.running[i];
      if (total == 0) {
        clear_rows(attended.sums, i, i + 1, launch.sizes.dv);
        continue;
      }
      if (const kc_operand* sinks = launch.sinks)
        total += std::exp(
            static_cast<const float*>(sinks->data)[group.head_of(rows.first + i) * sinks->strides[0]] - top);
      kernels.scale(attended.sums.from(i, 0), 1, launch.sizes.dv, 1 / total);
    }
    group.for_each_head(rows, [&](int64_t i, int64_t count) {
      store_rows({attended.sums[i], group.heads() * attended.sums.stride}, count,
                 group.offset_of(launch.out, rows.first + i), launch.out);
    });
  }

  std::optional<Interpreter> formula_;
};

}  // namespace

std::unique_ptr<Operation> make_attention(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Attention>(machine, op);
}

}  // namespace kernelc::cpu
