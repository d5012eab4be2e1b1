// A convolution on the loops that TMA feeds, in one persistent launch. In im2col mode, one instruction loads a step
// of the channels at one tap of 128 windows, across rows and images, with zeros for padding.
#pragma once

#include "backends/cuda/ops/convolution/linear/arguments.hpp"
#include "backends/cuda/ops/convolution/pack_images.cuh"
#include "backends/cuda/ops/linear/matmul_tma.cuh"

namespace kernelc::cuda {

// The loading thread's place in k. It divides only at the start of a pass, since a step may last just 128 cycles.
class TapWalk {
 public:
  KC_HD TapWalk(const ConvArguments& job, const TmaPass& pass)
      : job_(job),
        first_byte_(pass.layer * job.tap_bytes),
        step_(static_cast<int>(pass.first_step % job.tap_pieces)),
        tap_(static_cast<int>(pass.first_step / job.tap_pieces)) {
    const Raster::Point position = job.positions[pass.row];
    const Raster::Point tap = job.taps[tap_];
    image_ = position.box;
#pragma unroll
    for (int axis = 0; axis < kSpatialAxes; ++axis) {
      start_[axis] = job.window[axis].source(static_cast<int>(position.at[axis]), 0);
      shifts_[axis] = static_cast<int>(tap.at[axis]) * job.window[axis].dilation;
    }
  }

  // Within the tap.
  KC_HD int step() const { return step_; }
  KC_HD int tap() const { return tap_; }

  KC_HD void advance() {
    bool carries = ++step_ == job_.tap_pieces.value;
    if (!carries) return;
    step_ = 0;
    ++tap_;
#pragma unroll
    for (int axis = kSpatialAxes - 1; axis >= 0; --axis) {
      const WindowAxis& window = job_.window[axis];
      shifts_[axis] += carries ? window.dilation : 0;
      carries = shifts_[axis] == window.taps * window.dilation;
      if (carries) shifts_[axis] = 0;
    }
  }

  // NOLINTBEGIN(bugprone-branch-clone): the check does not read the text of inline assembly.
  // `ForPair` says that the barrier is that of the first block of a tcgen05 pair.
  template <bool ForPair>
  KC_HD void load(uint32_t to, const TensorMap& map, uint32_t barrier) const {
#define KC_LOAD_COLUMN(rank, group, starts, shifts)                                                             \
  asm volatile("cp.async.bulk.tensor." rank ".shared::cluster.global.im2col.mbarrier::complete_tx::bytes" group \
               " [%0], [%1, {%3, " starts ", %7}], [%2], {" shifts "};" ::"r"(to),                              \
               "l"(&map), "r"(barrier), "r"(first_byte_ + step_ * TmaShape::kStepBytes), "r"(start_[2]),        \
               "r"(start_[1]), "r"(start_[0]), "r"(image_), "h"(shift(2)), "h"(shift(1)), "h"(shift(0))         \
               : "memory")
#define KC_LOAD_IN_GROUP(group)                               \
  if (job_.im2col_axes == 2) {                                \
    KC_LOAD_COLUMN("4d", group, "%4, %5", "%8, %9");          \
  } else if (job_.im2col_axes == 1) {                         \
    KC_LOAD_COLUMN("3d", group, "%4", "%8");                  \
  } else {                                                    \
    KC_LOAD_COLUMN("5d", group, "%4, %5, %6", "%8, %9, %10"); \
  }
    if constexpr (ForPair) {
      KC_LOAD_IN_GROUP(".cta_group::2")
    } else {
      KC_LOAD_IN_GROUP("")
    }
#undef KC_LOAD_IN_GROUP
#undef KC_LOAD_COLUMN
  }
  // NOLINTEND(bugprone-branch-clone)

 private:
  KC_HD uint16_t shift(int axis) const { return static_cast<uint16_t>(shifts_[axis]); }

  const ConvArguments& job_;
  int first_byte_;  // of the group's channels
  int step_;
  int tap_;
  uint32_t image_;
  int start_[kSpatialAxes];
  int shifts_[kSpatialAxes];
};

// Its layer is the group, and its column counts the filters of all groups.
struct WindowPass : TmaPass {
  const ConvArguments& job;

  KC_HD TapWalk walk() const { return {job, *this}; }
};

// A layer that adds a residual has a short k, and its eight warps keep too few loads in flight to hide the latency
// of memory. So they first ask L2 for the operands of the block's next tile, two threads to a row.
template <class Expr>
KC_HD void prefetch_operands(const ConvArguments& job, const MatmulPass& pass) {
  const int row = threadIdx.x / 2;
  const Place<3> first{{pass.tile.matrix, job.work.first_row + pass.tile.row + row, pass.tile.column}};
  typename Expr::template Values<1> unused;
  Expr::each_load(unused, [&]<class T>(int slot, const Run<T, 1>& /*run*/) {
    constexpr int kInLine = 128 / sizeof(T);
    const Strided& x = job.epilogue.tensors[slot];
    if (x.strides[kRowAxis] == 0 || x.strides[kColumnAxis] == 0 || row >= pass.rows) return;
#pragma unroll 1
    for (int column = threadIdx.x % 2 * kInLine; column < pass.columns; column += 2 * kInLine)
      asm volatile("prefetch.global.L2 [%0];" ::"l"(first.in<T>(x) + column));
  });
}

template <class Loop, class Traits>
KC_HD void convolve_through_tma(const ConvArguments& job) {
  Loop().run(job.maps, job.work.operands, [&](const auto& visit) {
    const MatmulPasses<TmaShape::kRows> passes(job.work);
#pragma unroll 1
    for (uint32_t item = blockIdx.x; item < passes.count(); item += gridDim.x) {
      const MatmulPass pass = passes[item];
      WindowPass loaded{tma_pass_of<Traits>(pass), job};
      loaded.column += loaded.layer * static_cast<int>(job.work.extent.n);
      visit(loaded, [&] {
        if constexpr (Traits::Subtiles::kDepth > 0 && Traits::Subtiles::kLoadRegisters > 0) {
          if (job.subtiles.is_aligned && item + gridDim.x < passes.count())
            prefetch_operands<typename Traits::Epilogue>(job, passes[item + gridDim.x]);
        }
        return MatmulEpilogue<Traits, TmaStaging<Loop>>(job, pass, Loop::Pipeline::free_memory());
      });
    }
    await_bulk_stores();
  });
}

template <class Traits, int Columns>
__global__ void __launch_bounds__(kWgmmaThreads, 1) conv_wgmma(const __grid_constant__ ConvArguments job) {
  convolve_through_tma<WgmmaLoop<Traits, Columns>, Traits>(job);
}

template <class Traits, int Columns, int Blocks>
__global__ void __launch_bounds__(kTcgen05Threads, 1) conv_tcgen05(const __grid_constant__ ConvArguments job) {
  convolve_through_tma<Tcgen05Loop<Traits, Columns, Blocks>, Traits>(job);
}

}  // namespace kernelc::cuda
