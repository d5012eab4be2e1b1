// The op `conv`. A task is some pixels of some filters of one group.
#include "backends/cpu/core/blocking.hpp"
#include "backends/cpu/ops/convolution/channelwise.hpp"
#include "backends/cpu/ops/convolution/winograd.hpp"

namespace kernelc::cpu {
namespace {

using backends::ConvOp;

class Depthwise : public OperationOf<ConvOp> {
 public:
  using OperationOf::OperationOf;

  std::string_view kernel_suffix() const override { return "_depthwise"; }
  size_t scratch_size(const Launch& launch) const override {
    return kernel_.scratch_size(ConvOp::result_shape(launch));
  }
  void run(const Launch& launch) const override {
    kernel_.run(launch, {launch.x, &launch.w, ConvOp::result_shape(launch), Fold::kWeighted});
  }

 private:
  const Interpreter epilogue_{machine_, op_.epilogue};
  const Channelwise kernel_{machine_, op_, epilogue_};
};

template <class Real>
class Conv : public OperationOf<ConvOp> {
 public:
  using OperationOf::OperationOf;

  size_t scratch_size(const Launch& launch) const override {
    return team_for(Pixels(ConvOp::result_shape(launch))).scratch_bytes();
  }

  void run(const Launch& launch) const override {
    const Pixels pixels(ConvOp::result_shape(launch));
    if (pixels.count() == 0 || op_.group_filters == 0) return;
    const bool by_tiles = has_winograd_ && WinogradConv::suits(pixels);
    const Stretch rows{0, by_tiles ? WinogradConv::tiles_of(pixels).count() : pixels.count()};
    const Team team = team_for(pixels);
    const Grid grid = cut(rows.count, team.size());
    const PixelEpilogue epilogue(epilogue_, launch, pixels);
    team.run(launch, grid.count(), [&](int64_t task, char* memory) {
      const auto [group, row, column] = grid[task];
      const Stretch filters = Stretch{group * op_.group_filters, op_.group_filters}.part(column, grid.width());
      const Scratch scratch = scratch_in(memory, pixels);
      PixelEpilogue::Writer writer(epilogue, scratch.expr);
      DirectConv<Real> direct(loops_.of<Real>(), launch.x, launch.w, terms_, pixels, scratch.direct);
      if constexpr (std::is_same_v<Real, float>) {
        if (by_tiles) {
          return WinogradConv(loops_, op_, launch, pixels, *scratch.winograd, direct, writer)
              .run(rows.part(row, grid.height()), filters);
        }
      }
      direct.run(rows.part(row, grid.height()), filters, group * op_.group_channels, writer);
    });
  }

 private:
  struct Scratch {
    char* expr;
    typename DirectConv<Real>::Memory direct;
    std::optional<WinogradConv::Memory> winograd;
    int64_t bytes = 0;
  };

  // An image with few channels comes in planes, so its runs are along the width. Layers keep their channels
  // together.
  static Terms terms_of(const ConvOp& op) {
    constexpr int64_t kFewChannels = 8;
    return {op.window, op.group_channels,
            op.groups == 1 && op.group_channels > 0 && op.group_channels < kFewChannels && op.window[2].taps > 1};
  }

  Scratch scratch_in(char* memory, const Pixels& pixels) const {
    FloatArena arena(memory);
    Scratch scratch{take<char>(arena, epilogue_.scratch_bytes()),
                    {arena, machine_, terms_, pixels.count(), op_.group_filters}};
    if (has_winograd_ && WinogradConv::suits(pixels))
      scratch.winograd.emplace(arena, machine_, op_, WinogradConv::tiles_of(pixels).count());
    scratch.bytes = arena.bytes_taken();
    return scratch;
  }

  Team team_for(const Pixels& pixels) const {
    const auto terms = static_cast<double>(op_.tap_count() * op_.group_channels);
    const double each = terms / static_cast<double>(loops_.of<Real>().panel_columns) + epilogue_.cycles();
    return {machine_,
            each * static_cast<double>(pixels.count()) * static_cast<double>(op_.groups * op_.group_filters),
            scratch_in(nullptr, pixels).bytes, kProductBudget};
  }

  Grid cut(int64_t rows, int64_t threads) const {
    // x is not packed, so a task's overhead is about half of a matrix product's.
    constexpr int64_t kLanes = 2;
    const int64_t unit = loops_.of<Real>().panel_columns;
    return soonest_grid(Shape(op_.groups, rows, op_.group_filters), threads, {DirectConv<Real>::kMostPixels, 1},
                        {round_up(op_.group_filters, unit), unit}, kLanes);
  }

  const ConvolutionKernels& loops_ = convolution_kernels(machine_);
  const Interpreter epilogue_{machine_, op_.epilogue};
  const Terms terms_ = terms_of(op_);
  const bool has_winograd_ = WinogradConv::suits(op_);
};

}  // namespace

std::unique_ptr<Operation> make_conv(const Machine& machine, const plugin::Op& op) {
  const ConvOp conv(op);
  if (conv.is_depthwise()) return std::make_unique<Depthwise>(machine, op);
  if (conv.sum_element == KC_ELEMENT_F64) return std::make_unique<Conv<double>>(machine, op);
  return std::make_unique<Conv<float>>(machine, op);
}

}  // namespace kernelc::cpu
