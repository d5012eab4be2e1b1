// A convolution as an implicit product: pixels by terms, times terms by filters.
#pragma once

#include "backends/cpu/ops/convolution/operands.hpp"

namespace kernelc::cpu {

// One thread's share. A block of packed filters stays in the second cache while strips of pixels pass it.
template <class Real>
class DirectConv {
 public:
  // Enough to pay for packing the filters.
  static constexpr int64_t kMostPixels = 66 * kRowUnit;

  struct Memory {
    Memory(FloatArena& arena, const Machine& machine, const Terms& terms, int64_t pixels, int64_t filters)
        : block_filters(filters_that_fit(machine, terms, filters)),
          sums_stride(spaced(block_filters)),
          taps(arena, terms.most_block_terms()),
          panels(take<Real>(arena, block_filters * terms.most_block_terms())),
          sums(take<Real>(arena, (terms.blocks() > 1 ? lesser(pixels, kMostPixels) : kStrip) * sums_stride)),
          pairs(take<const char*>(arena, Lookahead::kMostPairs)) {}

    int64_t block_filters;
    int64_t sums_stride;
    typename TapTable<Real>::Memory taps;
    Real* panels;
    Real* sums;
    const char** pairs;
  };

  DirectConv(const WindowKernels<Real>& kernels, const kc_operand& x, const kc_operand& w, const Terms& terms,
             const Pixels& pixels, const Memory& memory)
      : kernels_(kernels),
        terms_(terms),
        memory_(memory),
        taps_(kernels, x, terms, pixels, memory.taps),
        packer_(kernels, w, terms),
        ahead_(memory.pairs) {}

  // The filters belong to the group whose channels start at `first_channel`. `writer` has the methods of a
  // PixelEpilogue::Writer.
  template <class Writer>
  void run(Stretch pixels, Stretch filters, int64_t first_channel, Writer& writer) {
    const int64_t width =
        even_block(filters.count, divide_up(filters.count, memory_.block_filters), kernels_.panel_columns);
    const int64_t steps = divide_up(filters.count, width) * terms_.blocks();
    const auto step_of = [&](int64_t number) {
      return Step{filters.part(number / terms_.blocks() * width, width), terms_.block(number % terms_.blocks()),
                  number % terms_.blocks() > 0, (number + 1) % terms_.blocks() == 0};
    };
    for (int64_t number = 0; number < steps; ++number) {
      const Step step = step_of(number);
      taps_.select(step.block, first_channel);
      run_step(pixels, step, number + 1 < steps ? step_of(number + 1) : Step{}, writer);
    }
  }

 private:
  static constexpr int64_t kStrip = TapTable<Real>::kMostPixels;

  struct Step {
    Stretch filters;
    TermBlock block;
    bool adds;
    bool is_last;
  };

  // The next block's filters arrive in the cache beside them.
  static int64_t filters_that_fit(const Machine& machine, const Terms& terms, int64_t filters) {
    constexpr int64_t kMostFilters = 512;
    const int64_t bytes = greater<int64_t>(terms.most_block_terms(), 1) * static_cast<int64_t>(sizeof(Real));
    return lesser(round_up(filters, kColumnUnit),
                  whole_units(lesser(machine.cache_bytes * 3 / 10 / bytes, kMostFilters), kColumnUnit));
  }

  template <class Writer>
  void run_step(Stretch pixels, const Step& step, const Step& next, Writer& writer) {
    // The next filters are fetched during the last strips, so that they are still there when they are packed.
    constexpr int64_t kFetchingStrips = 4;
    const int64_t panel_stride = packer_.pack(step.filters, step.block, memory_.panels);
    const int64_t fetched_each =
        divide_up(next.filters.count, lesser(kFetchingStrips, divide_up(pixels.count, kStrip)));
    for (int64_t done = 0, left = divide_up(pixels.count, kStrip); left > 0; --left) {
      const Stretch strip = pixels.part(done, divide_up(pixels.count - done, left));
      Real* sums = memory_.sums + (terms_.blocks() > 1 ? done * memory_.sums_stride : 0);
      done += strip.count;
      ahead_.clear();
      if (step.is_last) writer.foresee(strip, step.filters, ahead_);
      taps_.foresee(pixels.part(done, kStrip), ahead_);
      if (const int64_t first = (left - 1) * fetched_each; first < next.filters.count)
        packer_.foresee(next.filters.part(first, fetched_each), next.block, ahead_);
      kernels_.multiply({taps_.of(strip), kStrip, strip.count, step.block.runs, step.block.terms, memory_.panels,
                         panel_stride, step.filters.count, step.adds, sums, memory_.sums_stride, &ahead_});
      if (step.is_last) writer.write(strip, step.filters, sums, memory_.sums_stride);
    }
  }

  const WindowKernels<Real>& kernels_;
  const Terms& terms_;
  Memory memory_;
  TapTable<Real> taps_;
  FilterPacker<Real> packer_;
  Lookahead ahead_;
};

}  // namespace kernelc::cpu
