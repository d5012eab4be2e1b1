#include "backends/cpu/ops/convolution/winograd.hpp"

#include <cmath>

#include "backends/cpu/core/blocking.hpp"

namespace kernelc::cpu {
namespace {

constexpr int64_t kPoints = 16;
constexpr int64_t kTaps = 9;
constexpr int64_t kFloat = sizeof(float);
constexpr int64_t kBlockChannels = 64;
constexpr int64_t kStrip = TapTable<float>::kMostPixels;

// Planes that are a power of two apart would share cache sets.
int64_t plane_stride(int64_t floats) { return round_up(floats, 2 * kLineFloats) + kLineFloats; }

Window tile_window(Window window) {
  for (auto& axis : std::span(window).last(2)) {
    axis.taps = 4;
    axis.stride = 2;
  }
  return window;
}

// Takes a direct sum wherever the result is not finite.
struct Mender {
  void foresee(Stretch /*pixels*/, Stretch /*filters*/, Lookahead& /*ahead*/) const {}
  void write(Stretch pixels, Stretch filters, const float* direct, int64_t direct_stride) const {
    for (int64_t i = 0; i < pixels.count; ++i) {
      float* row = sums + (pixels.first - first_pixel + i) * stride + filters.first - first_filter;
      for (int64_t j = 0; j < filters.count; ++j) {
        if (!std::isfinite(row[j])) row[j] = direct[i * direct_stride + j];
      }
    }
  }

  float* sums;
  int64_t stride;
  int64_t first_pixel;
  int64_t first_filter;
};

}  // namespace

// With fewer channels or filters the transforms take as long as the products that they save.
bool WinogradConv::suits(const backends::ConvOp& op) {
  constexpr int64_t kLeast = 32;
  constexpr int64_t kMostChannels = 2048;
  const auto is_plain = [](const auto& axis) { return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1; };
  return op.sum_element == KC_ELEMENT_F32 && op.groups == 1 && op.window[0].taps == 1 && is_plain(op.window[1]) &&
         is_plain(op.window[2]) && op.group_filters >= kLeast && op.group_channels >= kLeast &&
         op.group_channels <= kMostChannels;
}

// The size of the batch has no say, so that an image gives the same bits in any batch.
bool WinogradConv::suits(const Pixels& pixels) {
  constexpr int64_t kLeastSide = 6;
  return lesser(pixels.sizes[2], pixels.sizes[3]) >= kLeastSide;
}

Pixels WinogradConv::tiles_of(const Pixels& pixels) {
  const auto [batch, depth, height, width] = pixels.sizes;
  return Pixels({batch, depth, divide_up(height, 2), divide_up(width, 2)});
}

WinogradConv::Memory::Memory(FloatArena& arena, const Machine& machine, const backends::ConvOp& op, int64_t tiles)
    : taps(arena, kPoints * kBlockChannels) {
  constexpr int64_t kMostBytes = int64_t{2} << 20;
  constexpr int64_t kKeptTiles = 2 * kStrip;
  const int64_t bytes = lesser(kMostBytes, kProductBudget / machine.threads / 2);
  const int64_t blocks = divide_up(op.group_channels, kBlockChannels);
  const int64_t each = kPoints * blocks * kBlockChannels * kFloat;  // of a tile or a filter
  keeps_filters = each * op.group_filters <= bytes / 2;
  block_filters = (keeps_filters ? 2 : 1) * kColumnUnit;
  block_tiles = lesser(tiles, keeps_filters ? kKeptTiles : greater(bytes / each, kStrip));
  const int64_t kept = keeps_filters ? divide_up(op.group_filters, block_filters) * blocks : 1;
  panel = arena.take(kTaps * kBlockChannels * kColumnUnit);
  filter_planes = arena.take(kept * kPoints * plane_stride(kBlockChannels * block_filters));
  tile_planes = arena.take(blocks * kPoints * plane_stride(block_tiles * kBlockChannels));
  sum_planes = arena.take(kPoints * plane_stride(block_tiles * block_filters));
  rows = arena.take(4 * block_tiles * block_filters);
  table = take<const float*>(arena, block_tiles);
  pairs = take<const char*>(arena, Lookahead::kMostPairs);
}

WinogradConv::WinogradConv(const ConvolutionKernels& kernels, const backends::ConvOp& op,
                           const backends::ConvOp::Launch& launch, const Pixels& pixels, const Memory& memory,
                           DirectConv<float>& direct, PixelEpilogue::Writer& writer)
    : kernels_(kernels.f32),
      transforms_(kernels.winograd),
      channels_(op.group_channels),
      pixels_(pixels),
      tiles_(tiles_of(pixels)),
      tile_terms_(tile_window(op.window), channels_),
      filter_terms_(op.window, channels_),
      memory_(memory),
      taps_(kernels_, launch.x, tile_terms_, tiles_, memory.taps, {.unit = kernels_.lanes}),
      packer_(kernels_, launch.w, filter_terms_),
      ahead_(memory.pairs),
      direct_(direct),
      writer_(writer) {
  for (int64_t tile = 0; tile < memory.block_tiles; ++tile)
    memory.table[tile] = memory.tile_planes + tile * kBlockChannels;
}

TermBlock WinogradConv::channel_block(int64_t number, int64_t runs) const {
  return {0, runs, number * kBlockChannels, lesser(kBlockChannels, channels_ - number * kBlockChannels)};
}

void WinogradConv::transform_tiles(Stretch tiles) {
  const int64_t stride = plane_stride(tiles.count * kBlockChannels);
  for (int64_t number = 0; number * kBlockChannels < channels_; ++number) {
    const TermBlock block = channel_block(number, kPoints);
    taps_.select(block, 0);
    for (int64_t done = 0; done < tiles.count; done += kStrip) {
      const Stretch strip = tiles.part(done, kStrip);
      transforms_.transform_tiles(taps_.of(strip), kStrip, strip.count, block.terms,
                                  memory_.tile_planes + number * kPoints * stride + done * kBlockChannels, stride,
                                  kBlockChannels);
    }
  }
}

void WinogradConv::transform_filters(Stretch filters, int64_t block, float* planes) {
  const TermBlock terms = channel_block(block, kTaps);
  for (int64_t done = 0; done < filters.count; done += kernels_.panel_columns) {
    packer_.pack(filters.part(done, kernels_.panel_columns), terms, memory_.panel);
    transforms_.transform_filters(memory_.panel, terms.terms, planes + done * terms.terms,
                                  plane_stride(kBlockChannels * memory_.block_filters));
  }
}

void WinogradConv::multiply(int64_t tiles, int64_t filters, int64_t block, const float* planes) {
  const int64_t terms = channel_block(block, 1).terms;
  const int64_t columns = round_up(filters, kernels_.panel_columns);
  for (int64_t point = 0; point < kPoints; ++point) {
    kernels_.multiply({memory_.table, 0, tiles, 1, terms,
                       planes + point * plane_stride(kBlockChannels * memory_.block_filters),
                       terms * kernels_.panel_columns, filters, block > 0,
                       memory_.sum_planes + point * plane_stride(tiles * columns), columns, &ahead_,
                       (block * kPoints + point) * plane_stride(tiles * kBlockChannels)});
  }
}

template <class Visit>
void WinogradConv::each_row(Stretch tiles, const Visit& visit) const {
  const auto [batch, depth, height, width] = pixels_.sizes;
  for (int64_t done = 0; done < tiles.count;) {
    const Pixels::Coordinates at = tiles_.at(tiles.first + done);
    const Stretch part = tiles.part(done, tiles_.sizes[3] - at[3]);
    const int64_t first = ((at[0] * depth + at[1]) * height + 2 * at[2]) * width + 2 * at[3];
    const int64_t count = lesser(2 * part.count, width - 2 * at[3]);
    visit(part, Stretch{first, count}, Stretch{first + width, 2 * at[2] + 1 < height ? count : 0});
    done += part.count;
  }
}

void WinogradConv::mend(Stretch pixels, Stretch filters, float* sums, int64_t stride) {
  const Mender mender{sums, stride, pixels.first, filters.first};
  for (int64_t done = 0; done < pixels.count; done += DirectConv<float>::kMostPixels)
    direct_.run(pixels.part(done, DirectConv<float>::kMostPixels), filters, 0, mender);
}

void WinogradConv::finish(Stretch tiles, Stretch filters) {
  const int64_t columns = round_up(filters.count, kernels_.panel_columns);
  each_row(tiles, [&](Stretch part, Stretch upper, Stretch lower) {
    float* below = memory_.rows + 2 * part.count * columns;
    if (!transforms_.transform_sums(memory_.sum_planes + (part.first - tiles.first) * columns,
                                    plane_stride(tiles.count * columns), part.count, columns, memory_.rows,
                                    below)) {
      mend(upper, filters, memory_.rows, columns);
      mend(lower, filters, below, columns);
    }
    writer_.write(upper, filters, memory_.rows, columns);
    writer_.write(lower, filters, below, columns);
  });
}

void WinogradConv::run(Stretch tiles, Stretch filters) {
  const int64_t blocks = divide_up(channels_, kBlockChannels);
  const int64_t width = memory_.block_filters;
  const int64_t height = even_block(tiles.count, divide_up(tiles.count, memory_.block_tiles), 1);
  for (int64_t row = 0; row < tiles.count; row += height) {
    const Stretch some_tiles = tiles.part(row, height);
    const bool transforms = !memory_.keeps_filters || row == 0;
    transform_tiles(some_tiles);
    for (int64_t step = 0; step < divide_up(filters.count, width) * blocks; ++step) {
      const Stretch some_filters = filters.part(step / blocks * width, width);
      const bool is_last = (step + 1) % blocks == 0;
      float* planes = memory_.filter_planes +
                      (memory_.keeps_filters ? step : 0) * kPoints * plane_stride(kBlockChannels * width);
      if (transforms) transform_filters(some_filters, step % blocks, planes);
      ahead_.clear();
      if (const Stretch next = filters.part((step + 1) / blocks * width, width); transforms && next.count > 0)
        packer_.foresee(next, channel_block((step + 1) % blocks, kTaps), ahead_);
      if (is_last) {
        each_row(some_tiles, [&](Stretch /*part*/, Stretch upper, Stretch lower) {
          for (const Stretch pixels : {upper, lower}) writer_.foresee(pixels, some_filters, ahead_);
        });
      }
      multiply(some_tiles.count, some_filters.count, step % blocks, planes);
      if (is_last) finish(some_tiles, some_filters);
    }
  }
}

}  // namespace kernelc::cpu
