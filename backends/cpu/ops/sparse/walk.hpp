// What the sparse ops are made of. A Walk shares out the runs of a format, and a RunWork does the steps of one run,
// a head at a time, on arrays that stay in the first cache. What the pieces of a hub give is merged in their order.
#pragma once

#include <array>
#include <utility>

#include "backends/cpu/core/step.hpp"
#include "backends/cpu/fusion/expr_kernels.hpp"
#include "backends/cpu/ops/sparse/format.hpp"
#include "backends/cpu/ops/sparse/kernels.hpp"

namespace kernelc::cpu {

// One number for each entry of a run.
template <class T>
struct alignas(64) RunArray : std::array<T, kRunEntries + kSlack> {};

// Cuts up a launch's scratch. Over no memory, it only counts.
class BumpAllocator {
 public:
  BumpAllocator(void* memory, size_t taken) : memory_(static_cast<char*>(memory)), bytes_(taken) {}

  template <class T>
  T* take(int64_t count) {
    const size_t start = std::exchange(bytes_, bytes_ + round_up(count * sizeof(T), 64));
    return memory_ == nullptr ? nullptr : reinterpret_cast<T*>(memory_ + start);
  }
  size_t bytes() const { return bytes_; }

 private:
  char* memory_;
  size_t bytes_;
};

// A result of [rows, heads, d].
template <class Sum>
struct RowSums {
  RowSums(const kc_operand& result, int64_t entries, BumpAllocator& allocator)
      : out(result), pieces(allocator.take<Sum>(most_pieces(entries) * out.shape[1] * out.shape[2])) {}

  Sum* of_piece(int64_t piece, int64_t head) const { return pieces + (piece * out.shape[1] + head) * out.shape[2]; }

  const kc_operand& out;
  Sum* pieces;
};

// The softmax of hubs, whose pieces are first normalised alone.
template <class Sum>
class HubSpreads {
 public:
  HubSpreads(int64_t entries, int64_t heads, BumpAllocator& allocator)
      : heads_(heads), spreads_(allocator.take<Spread<Sum>>(most_pieces(entries) * heads)) {}

  void set(int64_t piece, int64_t head, Spread<Sum> spread) const { at(piece, head) = spread; }
  // Gives the whole row's.
  Spread<Sum> merge(const Hub& hub, int64_t head) const;
  // After `merge`: what the piece's weights are to be multiplied by.
  Sum share(int64_t piece, int64_t head) const { return at(piece, head).total; }

 private:
  Spread<Sum>& at(int64_t piece, int64_t head) const { return spreads_[piece * heads_ + head]; }

  int64_t heads_;
  Spread<Sum>* spreads_;
};

// Of a tensor of [rows, heads].
template <class Sum>
Sum& element_at(const kc_operand& tensor, int64_t row, int64_t head) {
  return static_cast<Sum*>(tensor.data)[row * tensor.strides[0] + head * tensor.strides[1]];
}

template <class Sum>
class RunWork;

// The rows or the columns of a format.
template <class Sum>
class Walk {
 public:
  Walk(const Machine& machine, const kc_launch& launch, const Team& team, const SparseSide& walked,
       int64_t head_count);

  // Calls work(RunWork&, the thread's scratch).
  template <class Work>
  void for_each_run(const Work& work) const {
    team_.run(launch_, side.header->runs, [&](int64_t task, char* scratch) {
      RunWork<Sum> run(*this, side.runs[task]);
      work(run, scratch);
    });
  }

  // Calls work(RunWork&).
  template <class Work>
  void for_each_piece(const Work& work) const {
    team_.run(launch_, side.header->runs, [&](int64_t task, char*) {
      if (side.runs[task].piece == Run::kWholeRows) return;
      RunWork<Sum> run(*this, side.runs[task]);
      work(run);
    });
  }

  // Calls work(hub, head).
  template <class Work>
  void for_each_hub(const Work& work) const {
    team_.run(launch_, side.header->hubs * heads,
              [&](int64_t task, char*) { work(side.hubs[task / heads], task % heads); });
  }

  // Writes the hub's row. With `spreads`, each piece counts by its share.
  void merge(const Hub& hub, int64_t head, const RowSums<Sum>& sums,
             const HubSpreads<Sum>* spreads = nullptr) const;

  // To contiguous elements of any float type.
  void narrow(const Sum* from, kc_element element, void* to, int64_t count) const;
  void write_features(const Sum* from, const kc_operand& out, int64_t row, int64_t head, int64_t first,
                      int64_t count) const;

  const SparseSide side;
  const int64_t heads;
  const int64_t cache_bytes;
  const ExprKernels& conversions;
  const SparseKernels& kernels;

 private:
  const kc_launch& launch_;
  const Team& team_;
};

template <class Sum>
class RunWork {
 public:
  using Array = RunArray<Sum>;

  RunWork(const Walk<Sum>& walk, const Run& given);

  bool is_piece() const { return run.piece != Run::kWholeRows; }
  int32_t row_of(int64_t entry) const { return rows_[entry]; }
  int32_t neighbour_of(int64_t entry) const { return neighbours_[entry]; }

  // At each entry, scale times the product of its row of `own` and its neighbour's row of `other`.
  // The neighbours' rows of `next`, which has the same type, are prefetched meanwhile.
  void dots(const kc_operand& own, const kc_operand& other, int64_t head, Sum scale, Array& out,
            const kc_operand* next = nullptr) const;
  // The same for each row, with itself as the neighbour.
  void row_dots(const kc_operand& own, const kc_operand& other, int64_t head, Array& out) const;
  // Gives each row's spread, which lasts until the next call.
  const Spread<Sum>* normalize(const Array& scores, Array& weights);
  void exponentiate(Array& values) const;
  // Sums each row's neighbours in x. An entry whose `mask` is minus infinity is left out, whatever x holds there.
  void sum_rows(const Array& weights, const kc_operand& x, int64_t head, const RowSums<Sum>& sums,
                const Array* mask = nullptr) const;

  // These take a tensor of [entries, heads], in the host's order. The first keeps its type.
  void gather(const kc_operand& values, int64_t head, void* to) const;
  void read(const kc_operand& values, int64_t head, Array& to) const;
  void write(const Array& from, const kc_operand& values, int64_t head) const;

  const Run& run;

 private:
  void sum_entries(const int32_t* bounds, const int32_t* neighbours, const Array& weights, const kc_operand& x,
                   int64_t head, const RowSums<Sum>& sums) const;

  const Walk<Sum>& walk_;
  const int32_t* neighbours_;
  RunArray<int32_t> rows_;
  std::array<int32_t, kRunRows + 1> bounds_;
  std::array<Spread<Sum>, kRunRows> spreads_;
};

// One launch. An op's job takes its scratch from the bump allocator when it is made, and reads no data until its
// `run`.
template <class Sum, class Op>
struct SparseJob {
  using Launch = typename Op::Launch;

  // `features` counts what is read for each entry of each head.
  SparseJob(const Machine& on, const Launch& given, int64_t features, int64_t scratch_each = 0)
      : machine(on),
        launch(given),
        entries(launch.sizes.entries),
        heads(launch.sizes.heads),
        team(machine, static_cast<double>((launch.sizes.rows + entries) * heads) * (5 + features / 4.0),
             scratch_each),
        allocator(launch.scratch, team.scratch_bytes()) {}

  Walk<Sum> walk(const SparseSide& side) const { return {machine, launch, team, side, heads}; }
  Walk<Sum> by_rows() const { return walk(SparseSide::by_rows(launch.format)); }

  const Machine& machine;
  const Launch& launch;
  int64_t entries;
  int64_t heads;
  Team team;
  BumpAllocator allocator;
};

template <class Op, class Job>
class SparseStep : public OperationOf<Op> {
 public:
  using OperationOf<Op>::OperationOf;

  size_t scratch_size(const typename Op::Launch& launch) const override {
    return Job(this->machine_, this->op_, launch).allocator.bytes();
  }
  void run(const typename Op::Launch& launch) const override { Job(this->machine_, this->op_, launch).run(); }
};

template <template <class> class Job, class Op>
std::unique_ptr<Operation> make_sparse_step(const Machine& machine, const Op& op) {
  if (op.element == KC_ELEMENT_F64) return std::make_unique<SparseStep<Op, Job<double>>>(machine, op);
  return std::make_unique<SparseStep<Op, Job<float>>>(machine, op);
}

}  // namespace kernelc::cpu
