// A 3×3 convolution by Winograd's F(2×2, 3×3), which takes 16 products for a tile of 2×2 pixels and not 36.
//
// A pixel's result is made only of the x in its own window, so NaN spreads no further than in a direct sum. But the
// transforms may subtract infinities, or overflow, so each result that is not finite is summed again directly.
#pragma once

#include "backends/cpu/ops/convolution/direct.hpp"

namespace kernelc::cpu {

// One thread's share.
class WinogradConv {
 public:
  // Neither depends on the threads.
  static bool suits(const backends::ConvOp& op);
  static bool suits(const Pixels& pixels);

  static Pixels tiles_of(const Pixels& pixels);

  struct Memory {
    Memory(FloatArena& arena, const Machine& machine, const backends::ConvOp& op, int64_t tiles);

    // Few filters are transformed once for a task, and meet a few tiles at a time. Otherwise many tiles are
    // transformed together, and meet a few filters at a time.
    bool keeps_filters;
    int64_t block_tiles;
    int64_t block_filters;
    TapTable<float>::Memory taps;
    float* panel;
    float* filter_planes;  // [filter block][channel block][point][panel][channel][column]
    float* tile_planes;    // [channel block][point][tile][channel]
    float* sum_planes;     // [point][tile][column]
    float* rows;           // [2][pixel][column]
    const float** table;
    const char** pairs;
  };

  WinogradConv(const ConvolutionKernels& kernels, const backends::ConvOp& op,
               const backends::ConvOp::Launch& launch, const Pixels& pixels, const Memory& memory,
               DirectConv<float>& direct, PixelEpilogue::Writer& writer);

  void run(Stretch tiles, Stretch filters);

 private:
  TermBlock channel_block(int64_t number, int64_t runs) const;
  void transform_tiles(Stretch tiles);
  void transform_filters(Stretch filters, int64_t block, float* planes);
  void multiply(int64_t tiles, int64_t filters, int64_t block, const float* planes);
  // Calls visit(tiles, the pixels of their upper row, those of the lower) for each part that lies in one row.
  template <class Visit>
  void each_row(Stretch tiles, const Visit& visit) const;
  void finish(Stretch tiles, Stretch filters);
  void mend(Stretch pixels, Stretch filters, float* sums, int64_t stride);

  const WindowKernels<float>& kernels_;
  const WinogradKernels& transforms_;
  int64_t channels_;
  const Pixels& pixels_;
  Pixels tiles_;
  Terms tile_terms_;
  Terms filter_terms_;
  Memory memory_;
  TapTable<float> taps_;
  FilterPacker<float> packer_;
  Lookahead ahead_;
  DirectConv<float>& direct_;
  PixelEpilogue::Writer& writer_;
};

}  // namespace kernelc::cpu
