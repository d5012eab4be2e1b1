// The op `stencil`. A task marches along the slowest axis through a tile whose planes stay in the second cache.
#include <cmath>
#include <numeric>

#include "backends/common/ops/stencil/stencil.hpp"
#include "backends/cpu/core/emulated_sum.hpp"
#include "backends/cpu/core/step.hpp"
#include "backends/cpu/fusion/interpreter.hpp"
#include "backends/cpu/ops/stencil/kernels.hpp"

namespace kernelc::cpu {
namespace {

using backends::StencilOp;
using plan::ops::Boundary;
using Offset = StencilOp::Offset;

// Of a row. Its sums stay in the first cache.
constexpr int64_t kRunPoints = 1024;
constexpr int kFirstAxis = backends::kAxes - 3;
// A smaller result may still be in the last cache when it is next read.
constexpr int64_t kLeastStreamedBytes = int64_t{16} << 20;

// A launch, with its axes in the order in which u lies in memory.
struct OrderedGrid : StencilOp::Grid {
  OrderedGrid(const StencilOp& op, const StencilOp::Grid& grid) : Grid(grid) {
    const auto step = [&](int axis) {
      return sizes[axis] == 1 ? INT64_MAX : std::abs(u.strides[kFirstAxis + axis]);
    };
    if (step(2) != 1) std::ranges::sort(order, {}, [&](int axis) { return std::pair(-step(axis), axis); });
    const backends::AxisOrder moved{3, order};
    moved.apply(u);
    moved.apply(epilogue);
    sizes = ordered(sizes);
    before = ordered(op.before);
    after = ordered(op.after);
  }

  Offset ordered(const Offset& given) const { return {given[order[0]], given[order[1]], given[order[2]]}; }
  bool reaches_out(int axis, int64_t at) const { return at < before[axis] || at + after[axis] >= sizes[axis]; }

  std::array<int, 3> order{0, 1, 2};
  Offset before{};
  Offset after{};
};

// One thread's work on runs of rows.
template <class Real>
class RowWork {
 public:
  static int64_t scratch_bytes(const StencilOp& op) {
    return kRunPoints * int64_t{sizeof(Real)} +
           round_up(std::ssize(op.taps) * (2 * sizeof(Real*) + 2 * sizeof(int64_t) + sizeof(double)), 64);
  }

  RowWork(const StencilOp& op, const OrderedGrid& grid, const StencilKernels& kernels, char* scratch)
      : op_(op),
        grid_(grid),
        kernels_(kernels),
        sums_(reinterpret_cast<Real*>(scratch)),
        rows_(reinterpret_cast<const Real**>(sums_ + kRunPoints)),
        runs_(rows_ + op.taps.size()),
        row_steps_(reinterpret_cast<int64_t*>(runs_ + op.taps.size())),
        shifts_(row_steps_ + op.taps.size()),
        weights_(reinterpret_cast<Real*>(shifts_ + op.taps.size())) {
    for (size_t p = 0; p < op.taps.size(); ++p) {
      const Offset offset = grid.ordered(op.taps[p].offset);
      weights_[p] = static_cast<Real>(op.taps[p].weight);
      row_steps_[p] = backends::Place<3>{{offset[0], offset[1], 0}}.offset_in(grid.u);
      shifts_[p] = offset[2];
    }
  }

  // `out` may be null, for the thread's own memory.
  Real* compute(int64_t z, int64_t y, int64_t first, int64_t end, Real* out) {
    if (out == nullptr) out = sums_;
    own_row_ = row_at(z, y);
    const bool reaches_out = grid_.reaches_out(0, z) || grid_.reaches_out(1, y);
    is_kept_ = op_.boundary == Boundary::kKeep && reaches_out;
    if (reaches_out) {
      for (int64_t p = 0; p < taps_; ++p) {
        const Offset offset = grid_.ordered(op_.taps[p].offset);
        rows_[p] = row_at(z + offset[0], y + offset[1]);
      }
    } else {
      for (int64_t p = 0; p < taps_; ++p) rows_[p] = own_row_ + row_steps_[p];
    }
    const bool by_vector = step_ == 1 && !is_kept_ && op_.method == backends::Method::kNative;
    const int64_t inner_first = by_vector ? std::clamp(grid_.before[2], first, end) : end;
    const int64_t inner_end = std::clamp(grid_.sizes[2] - grid_.after[2], inner_first, end);
    if (inner_first < inner_end) weigh_inner(inner_first, inner_end - inner_first, out + (inner_first - first));
    for (int64_t x = first; x < inner_first; ++x) out[x - first] = point(x);
    for (int64_t x = inner_end; x < end; ++x) out[x - first] = point(x);
    return out;
  }

  int64_t rejected() const { return rejected_; }

 private:
  // -1 for a place that counts as zero.
  int64_t inside(int axis, int64_t at) const {
    const int64_t size = grid_.sizes[axis];
    if (at >= 0 && at < size) return at;
    return op_.boundary == Boundary::kPeriodic ? (at % size + size) % size : -1;
  }

  const Real* row_at(int64_t z, int64_t y) const {
    const backends::Place<3> place{{inside(0, z), inside(1, y), 0}};
    return place.at[0] < 0 || place.at[1] < 0 ? nullptr : place.in<const Real>(grid_.u);
  }

  void weigh_inner(int64_t first, int64_t count, Real* out) {
    for (int64_t p = 0; p < taps_; ++p) runs_[p] = rows_[p] == nullptr ? kZeros : rows_[p] + first + shifts_[p];
    // Only the leading tap meets memory that is not yet in the cache. What it reads in the next run is fetched
    // now, and so arrives while this run's results are being written.
    const int next_axis = first + count + grid_.after[2] < grid_.sizes[2] ? 2 : grid_.sizes[1] > 1 ? 1 : 0;
    const Real* next = runs_[leading_] + (next_axis == 2 ? count : grid_.u.strides[kFirstAxis + next_axis]);
    kernels_.weigh_rows<Real>()(runs_, weights_, taps_, out, count, rows_[leading_] == nullptr ? kZeros : next);
  }

  Real point(int64_t x) {
    if (is_kept_ || (op_.boundary == Boundary::kKeep && grid_.reaches_out(2, x))) return own_row_[x * step_];
    for (int64_t p = 0; p < taps_; ++p) {
      const int64_t at = inside(2, x + shifts_[p]);
      runs_[p] = rows_[p] == nullptr || at < 0 ? kZeros : rows_[p] + at * step_;
    }
    const auto term = [&](int64_t p) { return std::pair(weights_[p], *runs_[p]); };
    if (op_.method != backends::Method::kNative) return static_cast<Real>(emulated_sum(taps_, term, rejected_));
    Real sum = 0;
    kernels_.weigh_rows<Real>()(runs_, weights_, taps_, &sum, 1, kZeros);
    return sum;
  }

  static constexpr Real kZeros[kRunPoints] = {};

  const StencilOp& op_;
  const OrderedGrid& grid_;
  const StencilKernels& kernels_;
  const int64_t step_ = grid_.u.strides[kColumnAxis];
  const int64_t taps_ = std::ssize(op_.taps);
  const int64_t leading_ =
      std::ranges::max_element(op_.taps, {}, [&](const auto& tap) { return grid_.ordered(tap.offset); }) -
      op_.taps.begin();
  Real* sums_;
  const Real** rows_;  // of each tap; null outside the grid
  const Real** runs_;
  int64_t* row_steps_;  // from a point's row to each tap's
  int64_t* shifts_;     // along the row
  Real* weights_;
  const Real* own_row_ = nullptr;
  bool is_kept_ = false;
  int64_t rejected_ = 0;
};

template <class Real>
class Stencil : public OperationOf<StencilOp> {
 public:
  using OperationOf::OperationOf;

  size_t scratch_size(const Launch& launch) const override { return team(launch).scratch_bytes(); }

  void run(const Launch& launch) const override {
    const OrderedGrid grid(op_, op_.bind(launch, epilogue_.slots()));
    const Team threads = team(launch);
    const Offset tile = tile_of(grid, threads.size());
    Offset tiles{};
    std::ranges::transform(grid.sizes, tile, tiles.begin(), divide_up);
    threads.run(launch, tiles[0] * tiles[1] * tiles[2], [&](int64_t task, char* scratch) {
      const Offset first{task / tiles[2] / tiles[1] * tile[0], task / tiles[2] % tiles[1] * tile[1],
                         task % tiles[2] * tile[2]};
      Offset end{};
      for (int axis = 0; axis < 3; ++axis) end[axis] = lesser(first[axis] + tile[axis], grid.sizes[axis]);
      run_tile(launch, grid, first, end, scratch);
    });
  }

 private:
  static int64_t points_of(const Launch& launch) {
    const backends::Shape shape = launch.sizes.shape;
    return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  }

  Team team(const Launch& launch) const {
    const double each = (op_.method == backends::Method::kNative ? 0.2 : 8) * static_cast<double>(op_.taps.size());
    return {machine_, static_cast<double>(points_of(launch)) * (each + epilogue_.cycles()),
            RowWork<Real>::scratch_bytes(op_) + epilogue_.scratch_bytes()};
  }

  // Each tile reads the planes before and after it again, so it is as deep as balance allows.
  Offset tile_of(const OrderedGrid& grid, int64_t threads) const {
    constexpr int64_t kTasksEach = 8;
    const int64_t planes = lesser(grid.before[0] + grid.after[0] + 1, std::ssize(op_.taps));
    const int64_t area = machine_.cache_bytes / 2 / int64_t{sizeof(Real)} / planes;
    const int64_t least_rows = lesser(grid.sizes[1], int64_t{16});
    const int64_t width = lesser(grid.sizes[2], whole_units(area / least_rows, kRunPoints));
    const int64_t rows = even_block(grid.sizes[1], divide_up(grid.sizes[1], whole_units(area / width, 1)), 1);
    const int64_t columns = divide_up(grid.sizes[1], rows) * divide_up(grid.sizes[2], width);
    return {even_block(grid.sizes[0], divide_up(threads * kTasksEach, columns), 1), rows, width};
  }

  void run_tile(const Launch& launch, const OrderedGrid& grid, const Offset& first, const Offset& end,
                char* scratch) const {
    RowWork<Real> work(op_, grid, loops_, scratch);
    Evaluator evaluator(epilogue_, grid.epilogue, scratch + RowWork<Real>::scratch_bytes(op_));
    const Strided& out = grid.epilogue.tensors[0];
    const bool is_direct = op_.epilogue.only_moves() && out.strides[kColumnAxis] == 1;
    const bool streams = is_direct && points_of(launch) * int64_t{sizeof(Real)} >= kLeastStreamedBytes;
    for (int64_t z = first[0]; z < end[0]; ++z) {
      for (int64_t y = first[1]; y < end[1]; ++y) {
        for (int64_t x = first[2]; x < end[2]; x += kRunPoints) {
          const int64_t count = lesser(kRunPoints, end[2] - x);
          Real* to = is_direct ? backends::Place<3>{{z, y, x}}.in<Real>(out) : nullptr;
          Real* sums = work.compute(z, y, x, x + count, streams ? nullptr : to);
          if (streams) loops_.stream(to, sums, count * int64_t{sizeof(Real)});
          if (!is_direct) evaluator.run(place_of({z, y, x}), 1, count, {sums});
        }
      }
    }
    if (streams) loops_.fence();
    count_emulated(launch, (end[0] - first[0]) * (end[1] - first[1]) * (end[2] - first[2]), work.rejected());
  }

  const StencilKernels& loops_ = stencil_kernels(machine_);
  const Interpreter epilogue_{machine_, op_.epilogue};
};

}  // namespace

std::unique_ptr<Operation> make_stencil(const Machine& machine, const plugin::Op& op) {
  const StencilOp read(op);
  if (read.element == KC_ELEMENT_F64) return std::make_unique<Stencil<double>>(machine, read);
  return std::make_unique<Stencil<float>>(machine, read);
}

}  // namespace kernelc::cpu
