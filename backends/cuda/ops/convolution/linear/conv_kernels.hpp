// Which main loop runs a convolution on a target, with which tiles, and how that loop sees the window. The op's
// attributes decide all of it.
#pragma once

#include "backends/cuda/ops/convolution/images.hpp"
#include "backends/cuda/ops/convolution/linear/arguments.hpp"
#include "backends/cuda/ops/linear/matmul_kernels.hpp"

namespace kernelc::cuda {

struct ConvKernels {
  enum class Loop { kF64, kFma, kMmaSync, kTma };
  using Tiled = MatmulKernels::Tiled;

  ConvKernels(const Target& target, const backends::ConvOp& op);

  size_t pack_kernel() const { return tiles.size(); }
  int64_t tap_count() const { return window[0].taps * window[1].taps * window[2].taps; }
  int64_t tap_pieces() const { return divide_up(tap_channels, piece_terms()); }
  int64_t piece_terms() const {
    return (loop == Loop::kTma ? TmaShape::kStepBytes : piece_bytes(element_bytes)) / element_bytes;
  }
  // The product's k.
  int64_t terms() const { return tap_count() * tap_pieces() * piece_terms(); }
  // Those before it have one tap, and no stride or padding, so TMA takes them as part of the batch.
  int first_im2col_axis() const;

  int element_bytes;
  // A few channels would leave most of each piece empty. So x is packed with its padding along the width, and a
  // line of taps is *folded* into one, whose channels are those of all its pixels.
  bool folds = false;
  Window window;
  int64_t group_elements;  // that a pixel has for each group, once packed
  int64_t tap_channels;
  Loop loop;
  MatmulSubtiles subtiles;
  std::vector<Tiled> tiles;  // the smallest first
  TranslationUnit unit;

 private:
  void fold_narrow_pixels(const backends::ConvOp& op);
  bool suits_tma(int64_t groups) const;
};

}  // namespace kernelc::cuda
