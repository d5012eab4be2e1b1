// Depthwise convolution and pooling, which memory bounds. A thread keeps a run of channels at a strip of positions,
// and goes through the window's lines. Overlapping windows of other threads are left to the caches.
//
// Its Traits have the Addressing, the Input type, the Epilogue, the Fold and the Sharing.
#pragma once

#include "backends/cuda/device/epilogue/fused_expr.cuh"
#include "backends/cuda/ops/convolution/pack_images.cuh"

namespace kernelc::cuda {

enum class Fold { kWeightedSum, kMax, kSum, kAverage };

// A thread loads the pixels for `Taps` taps of its whole strip before it uses any. Where the stride is `Step`
// dilations, tap t of position p is pixel p·Step + t of those, so each is loaded and widened once. With one tap,
// the pixels are just a stride apart.
template <int Taps = 1, int Step = 1>
struct SharedPixels {
  static constexpr int kTaps = Taps;
  static constexpr int kStep = Step;
  static constexpr int kPixels = (DirectArguments::kStrip - 1) * Step + Taps;
};

template <class Traits>
class DirectStrip {
 public:
  KC_HD DirectStrip(const DirectArguments& job, uint32_t item) : job_(job) {
    const uint32_t fastest = item % job.fastest;
    const Raster::Point slower = job.slower[item / job.fastest];
    const bool is_close = Addressing::kIsAligned || job.channels_are_close;
    first_ = {{job.first_image + slower.box, slower.at[is_close ? 0 : 1], slower.at[2],
               (is_close ? slower.at[1] : fastest) * kStrip, (is_close ? fastest : slower.at[0]) * kRun}};
  }

  KC_HD void run() {
#pragma unroll
    for (int i = 0; i < kStrip * kRun; ++i) sums_[i / kRun].values[i % kRun] = identity();
    const auto filter = static_cast<uint32_t>(first_.at[4]);
    const uint32_t channel = Addressing::kIsAligned ? filter : filter / job_.group_filters;
#pragma unroll 1
    for (int deep = 0; deep < job_.window[0].taps; ++deep) {
      const uint32_t depth = source(0, deep);
      if (depth >= job_.sizes[0]) continue;
#pragma unroll 1
      for (int down = 0; down < job_.window[1].taps; ++down) {
        const uint32_t height = source(1, down);
        if (height >= job_.sizes[1]) continue;
        const At taps{{0, static_cast<uint32_t>(deep), static_cast<uint32_t>(down), 0, filter}};
        fold_line(At{{first_.at[0], depth, height, 0, channel}}.offset_in(job_.x), taps.offset_in(job_.w));
      }
    }
    finish();
  }

 private:
  using Addressing = typename Traits::Addressing;
  using Index = typename Addressing::Index;
  using Offset = typename Addressing::Offset;
  using At = typename Addressing::template Place<5>;
  using Input = typename Traits::Input;
  using Real = decltype(widen(Input{}));
  using Sharing = typename Traits::Sharing;
  static constexpr Fold kFold = Traits::kFold;
  static constexpr int kStrip = DirectArguments::kStrip;
  static constexpr int kRun = Addressing::kIsAligned ? kChannelChunkBytes / sizeof(Input) : 1;
  using Pixel = Run<Input, kRun>;

  struct Sums {
    Real values[kRun];
  };

  KC_HD static Real identity() { return kFold == Fold::kMax ? __uint_as_float(0xFF800000) : 0; }

  KC_HD static Pixel padding() {
    Pixel pixel{};
#pragma unroll
    for (int i = 0; kFold == Fold::kMax && i < kRun; ++i) pixel.set(i, narrow<Input>(identity()));
    return pixel;
  }

  KC_HD uint32_t source(int axis, int tap) const {
    return job_.window[axis].source(static_cast<int>(first_.at[axis + 1]), tap);
  }

  // `line` is the offset of a line of the tensor. Under AlignedAddressing the sum wraps around.
  KC_HD static Pixel load(Index line, const Strided& tensor, uint32_t along, bool exists) {
    const auto offset = static_cast<Offset>(line + along * static_cast<Index>(tensor.strides[kRowAxis]));
    Pixel pixel = padding();
    if (exists) pixel.load_aligned(static_cast<const Input*>(tensor.data) + offset);
    return pixel;
  }

  KC_HD void fold_line(Index line, Index taps) {
    const WindowAxis& window = job_.window[2];
    const uint32_t spacing = Sharing::kTaps == 1 ? window.stride : window.dilation;
#pragma unroll 1
    for (int first = 0; first < window.taps; first += Sharing::kTaps) {
      const int left = window.taps - first;
      Pixel pixels[Sharing::kPixels];
      Pixel weights[Sharing::kTaps];
#pragma unroll
      for (int i = 0; i < Sharing::kPixels; ++i) {
        const uint32_t along = source(2, first) + i * spacing;
        const int tap = i - (kStrip - 1) * Sharing::kStep;
        pixels[i] = load(line, job_.x, along, along < job_.sizes[2] && (tap <= 0 || tap < left));
      }
#pragma unroll
      for (int tap = 0; kFold == Fold::kWeightedSum && tap < Sharing::kTaps; ++tap)
        weights[tap] = load(taps, job_.w, first + tap, tap == 0 || tap < left);
#pragma unroll
      for (int tap = 0; tap < Sharing::kTaps; ++tap) {
        if (tap > 0 && tap >= left) break;
#pragma unroll
        for (int i = 0; i < kStrip; ++i) fold(pixels[i * Sharing::kStep + tap], weights[tap], sums_[i]);
      }
    }
  }

  KC_HD static void fold(const Pixel& pixel, const Pixel& weights, Sums& sums) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      Real& sum = sums.values[i];
      if constexpr (kFold == Fold::kWeightedSum) {
        sum = fma(wide(pixel, i), wide(weights, i), sum);
      } else {
        sum = kFold == Fold::kMax ? maximumf(sum, wide(pixel, i)) : sum + wide(pixel, i);
      }
    }
  }

  KC_HD static Real wide(const Pixel& pixel, int i) {
    if constexpr (kRun == 1) {
      return widen(pixel[i]);
    } else {
      return pixel.wide(i);
    }
  }

  KC_HD int counted_taps(int axis, const At& place) const {
    return job_.window[axis].counted_taps(static_cast<int>(place.at[axis + 1]), job_.sizes[axis]);
  }

  KC_HD void finish() {
    At place = first_;
    const int lines = kFold == Fold::kAverage ? counted_taps(0, place) * counted_taps(1, place) : 0;
#pragma unroll 1
    for (int i = 0; i < kStrip && place.at[3] < job_.width; ++i, ++place.at[3], shift_down(sums_)) {
      if constexpr (kFold == Fold::kAverage) {
        // If no tap counts, the sum is 0.
        const auto divisor = static_cast<Real>(max(lines * counted_taps(2, place), 1));
#pragma unroll
        for (Real& sum : sums_[0].values) sum /= divisor;
      }
      evaluate<typename Traits::Epilogue>(job_.epilogue, place, kRun, sums_[0].values);
    }
  }

  const DirectArguments& job_;
  At first_;  // of the result
  Sums sums_[kStrip];
};

template <class Traits>
__global__ void __launch_bounds__(kBlockThreads, 2) depthwise(const __grid_constant__ DirectArguments job) {
  await_prior_grids();
  const uint32_t item = blockIdx.x * kBlockThreads + threadIdx.x;
  if (item < job.count) DirectStrip<Traits>(job, item).run();
}

template <class Traits>
__global__ void __launch_bounds__(kBlockThreads, 2) pool(const __grid_constant__ DirectArguments job) {
  await_prior_grids();
  const uint32_t item = blockIdx.x * kBlockThreads + threadIdx.x;
  if (item < job.count) DirectStrip<Traits>(job, item).run();
}

}  // namespace kernelc::cuda
