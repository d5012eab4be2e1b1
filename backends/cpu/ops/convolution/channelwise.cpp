#include "backends/cpu/ops/convolution/channelwise.hpp"

#include "backends/cpu/core/blocking.hpp"
#include "backends/cpu/ops/convolution/operands.hpp"

namespace kernelc::cpu {
namespace {

constexpr int64_t kMostChannels = 128;
constexpr int64_t kMostPixels = 32 * kRowUnit;

}  // namespace

template <class Real>
class Channelwise::Task {
 public:
  struct Memory {
    Memory(const Channelwise& op, void* scratch)
        : arena(scratch),
          expr(take<char>(arena, op.epilogue_.scratch_bytes())),
          taps(arena, op.terms_.most_block_terms() * kMostChannels),
          panels(take<Real>(arena, op.terms_.most_block_terms() * kMostChannels)),
          sums(take<Real>(arena, (op.terms_.blocks() > 1 ? kMostPixels : kStrip) * kMostChannels)) {}

    FloatArena arena;
    char* expr;
    typename TapTable<Real>::Memory taps;
    Real* panels;
    Real* sums;
  };

  Task(const Channelwise& op, const ChannelwiseWork& work, const PixelEpilogue& epilogue, void* scratch)
      : kernels_(convolution_kernels(op.machine_).of<Real>()),
        terms_(op.terms_),
        work_(work),
        pixels_(work.shape),
        memory_(op, scratch),
        writer_(epilogue, memory_.expr),
        taps_(kernels_, work.x, terms_, pixels_, memory_.taps,
              {work.fold == Fold::kMax ? -std::numeric_limits<Real>::infinity() : 0, kernels_.lanes,
               work.shape[kChannelAxis] / work.x.shape[kChannelAxis]}) {}

  // Whole vectors are read in place, so only the rest of the channels is copied.
  void run(Stretch pixels, Stretch channels) {
    const int64_t whole = round_down(channels.count, kernels_.lanes);
    for (const Stretch part : {channels.part(0, whole), channels.part(whole, kernels_.lanes)}) {
      for (int64_t block = 0; part.count > 0 && block < terms_.blocks(); ++block) run_block(pixels, part, block);
    }
  }

 private:
  static constexpr int64_t kStrip = TapTable<Real>::kMostPixels;

  void run_block(Stretch pixels, Stretch channels, int64_t number) {
    const TermBlock block = terms_.block(number);
    const int64_t panel_stride =
        work_.w == nullptr ? 0
                           : FilterPacker<Real>(kernels_, *work_.w, terms_).pack(channels, block, memory_.panels);
    taps_.select({block.first_run, block.runs, 0, channels.count}, channels.first);
    const int64_t stride = round_up(channels.count, kernels_.lanes);
    for (int64_t done = 0; done < pixels.count; done += kStrip) {
      const Stretch strip = pixels.part(done, kStrip);
      Real* sums = memory_.sums + (terms_.blocks() > 1 ? done * stride : 0);
      kernels_.fold(work_.fold, {taps_.of(strip), kStrip, strip.count, block.runs, 1, memory_.panels, panel_stride,
                                 channels.count, number > 0, sums, stride, nullptr});
      if (number + 1 < terms_.blocks()) continue;
      if (work_.averages) average(strip, sums, stride);
      writer_.write(strip, channels, sums, stride);
    }
  }

  void average(Stretch pixels, Real* sums, int64_t stride) const {
    Pixels::Coordinates pixel = pixels_.at(pixels.first);
    for (int64_t row = 0; row < pixels.count; ++row, pixels_.advance(pixel)) {
      int64_t count = 1;
      for (int axis = 1; axis < kChannelAxis; ++axis)
        count *= terms_.window()[axis - 1].counted_taps(pixel[axis], work_.x.shape[axis]);
      kernels_.divide(sums + row * stride, stride, static_cast<Real>(greater<int64_t>(count, 1)));
    }
  }

  const WindowKernels<Real>& kernels_;
  const Terms& terms_;
  const ChannelwiseWork& work_;
  Pixels pixels_;
  Memory memory_;
  PixelEpilogue::Writer writer_;
  TapTable<Real> taps_;
};

Team Channelwise::team_for(const backends::WindowForm::ResultShape& shape) const {
  const bool is_f64 = form_.sum_element == KC_ELEMENT_F64;
  const double each = static_cast<double>(form_.tap_count()) / (is_f64 ? 4 : 8) + epilogue_.cycles();
  return {machine_, each * static_cast<double>(Pixels(shape).count() * shape[kChannelAxis]),
          is_f64 ? Task<double>::Memory(*this, nullptr).arena.bytes_taken()
                 : Task<float>::Memory(*this, nullptr).arena.bytes_taken(),
          kProductBudget};
}

void Channelwise::run(const kc_launch& launch, const ChannelwiseWork& work) const {
  const Pixels pixels(work.shape);
  const Stretch all_pixels{0, pixels.count()};
  const Stretch all_channels{0, work.shape[kChannelAxis]};
  if (all_pixels.count == 0 || all_channels.count == 0) return;
  const Team team = team_for(work.shape);
  const Grid grid = soonest_grid(Shape(1, all_pixels.count, all_channels.count), team.size(),
                                 {kMostPixels, kRowUnit}, {kMostChannels, kColumnUnit}, 2);
  const PixelEpilogue epilogue(epilogue_, launch, pixels);
  team.run(launch, grid.count(), [&](int64_t task, char* scratch) {
    const Stretch rows = all_pixels.part(grid[task].row, grid.height());
    const Stretch columns = all_channels.part(grid[task].column, grid.width());
    if (form_.sum_element == KC_ELEMENT_F64) return Task<double>(*this, work, epilogue, scratch).run(rows, columns);
    Task<float>(*this, work, epilogue, scratch).run(rows, columns);
  });
}

}  // namespace kernelc::cpu
