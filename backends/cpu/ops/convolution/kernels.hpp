// The vector loops of `conv` and `pool`. `Real` is the type of the sums: double for f64, and else float.
#pragma once

#include "backends/cpu/core/path_tables.hpp"
#include "backends/cpu/mainloop/indirect_product.hpp"

namespace kernelc::cpu {

// Some evenly spaced terms of each of some filters.
struct FilterPiece {
  const void* data;
  kc_element element;
  int64_t filters;
  int64_t filter_stride;
  int64_t terms;
  int64_t term_stride;
  // Consecutive terms go to so many runs in turn, which are `run_terms` apart in a panel.
  int64_t runs;
  int64_t run_terms;
};

// How a channelwise kernel joins a pixel's taps.
enum class Fold { kWeighted, kSum, kMax };

template <class Real>
struct WindowKernels {
  using Gather = void (*)(Real* to, const void* from, int64_t stride, int64_t count);

  int64_t lanes;
  int64_t panel_columns;
  // Converts elements of that type.
  Gather (*gather)(kc_element element);
  // Copies to [panel][term][panel_columns], padding with filters of zeros.
  void (*pack)(const FilterPiece& piece, Real* panels, int64_t panel_stride);
  void (*multiply)(const IndirectProduct<Real>& product);
  // Like `multiply`, but a run is one tap, and has a value for each column. It reads whole vectors of those. Only
  // kWeighted reads b.
  void (*fold)(Fold kind, const IndirectProduct<Real>& taps);
  // Of whole vectors.
  void (*divide)(Real* x, int64_t count, Real divisor);
};

// The three transforms of Winograd's F(2×2, 3×3). Each has a plane for each of a tile's 16 points.
struct WinogradKernels {
  // From a panel [9 taps][channel][panel_columns] to planes of [channel][panel_columns].
  void (*transform_filters)(const float* panel, int64_t channels, float* planes, int64_t plane_stride);
  // From a table [16 taps][tile] of runs of whole vectors of channels, to planes of [tile][channel].
  void (*transform_tiles)(const float* const* taps, int64_t table_stride, int64_t tiles, int64_t channels,
                          float* planes, int64_t plane_stride, int64_t tile_stride);
  // From planes of [tile][columns] to two rows of pixels, each [2 · tiles][columns]. The columns are whole vectors.
  // Returns whether all results are finite.
  bool (*transform_sums)(const float* planes, int64_t plane_stride, int64_t tiles, int64_t columns, float* upper,
                         float* lower);
};

struct ConvolutionKernels {
  WindowKernels<float> f32;
  WindowKernels<double> f64;
  WinogradKernels winograd;

  template <class Real>
  const WindowKernels<Real>& of() const {
    if constexpr (std::is_same_v<Real, double>) {
      return f64;
    } else {
      return f32;
    }
  }
};

KC_TABLE_OF_EACH_PATH(ConvolutionKernels, convolution_kernels)

}  // namespace kernelc::cpu
