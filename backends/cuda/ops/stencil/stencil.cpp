// stencil: the taps are compiled in, and the sizes are not.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "backends/common/ops/stencil/stencil.hpp"
#include "backends/cuda/host/addressing.hpp"
#include "backends/cuda/host/emulation.hpp"
#include "backends/cuda/ops/stencil/arguments.hpp"

namespace kernelc::cuda {
namespace {

class Stencil : public OperationOf<backends::StencilOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    constexpr std::array kBoundaries{"kZero", "kPeriodic", "kKeep"};
    std::string taps;
    for (const auto& [offset, weight] : op().taps) {
      const float narrow = op().element == KC_ELEMENT_F32 ? static_cast<float>(weight) : 0;
      taps += fmt::format("        {{{{{}}}, {:#x}ULL, {:a}F}},\n", fmt::join(offset, ", "),
                          numerics::bits_of(weight), narrow);
    }
    const std::string points = fmt::format(R"(struct Points {{
  static constexpr int kCount = {};
  KC_HD static Tap at(int p) {{
    static constexpr Tap kAll[] = {{
{}    }};
    return kAll[p];
  }}
}};
)",
                                           op().taps.size(), taps);
    const std::string members = fmt::format(R"(using Real = {};
  using Method = {};
  using Taps = Points;
  using Epilogue = After;
  static constexpr Boundary kBoundary = Boundary::{};
  KC_HD static constexpr StencilTile tile() {{ return {{{}, {{{}}}, {{{}}}}}; }})",
                                            device_type(op().element), method_type(op().method, target()),
                                            kBoundaries.at(static_cast<size_t>(op().boundary)), tile_.is_flat,
                                            fmt::join(tile_.before, ", "), fmt::join(tile_.after, ", "));
    std::vector<Kernel> kernels{{"stencil", "Traits", kBlockThreads, shared_bytes_}};
    if (has_aligned_kernel_) kernels.emplace_back("stencil", "AlignedTraits", kBlockThreads, shared_bytes_);
    return generated_unit("stencil", "stencil/stencil.cuh", std::move(kernels),
                          expr_source("After", op().epilogue) + points +
                              traits_source(members, has_aligned_kernel_ ? std::optional("") : std::nullopt));
  }

  void launch(const Launch& launch, Queue& queue) const override {
    const auto [sizes, u, epilogue] = op().bind(launch, slots_);
    StencilArguments job{epilogue, u, {sizes[0], sizes[1], sizes[2]}};
    job.tiles[1] = divide_up(sizes[1], tile_.rows());
    job.tiles[2] = divide_up(sizes[2], tile_.columns());
    // Deep enough that the planes which two tiles both read are few, unless that would leave the device idle.
    constexpr int64_t kWantedBlocksEach = 8;
    constexpr int64_t kLeastDepth = 8;
    const int64_t filling = sizes[0] * job.tiles[1] * job.tiles[2] / (kWantedBlocksEach * queue.multiprocessors());
    const int64_t wanted = std::clamp(filling, kLeastDepth, kLeastDepth + 32 * tile_.reach(0));
    job.tiles[0] = divide_up(sizes[0], wanted);
    job.depth = divide_up(sizes[0], job.tiles[0]);
    job.counters = emulation_counters(launch);
    // A thread moves single points, so only the offsets matter.
    const bool is_aligned = AlignedCheck(backends::Axes(sizes).sizes(), has_aligned_kernel_ ? 3 : 0, 1)
                                .elements(u, op().element)
                                .expr(epilogue, slots_)
                                .holds();
    queue.start(is_aligned ? 1 : 0, job.tiles[0] * job.tiles[1] * job.tiles[2], job);
  }

 private:
  StencilTile make_tile() const {
    StencilTile tile{op().epilogue.rank < 3};
    std::ranges::copy(op().before, tile.before);
    std::ranges::copy(op().after, tile.after);
    return tile;
  }

  const backends::ExprSlots slots_{op().epilogue};
  const StencilTile tile_ = make_tile();
  const int shared_bytes_ = tile_.shared_bytes(backends::bytes_of(op().element));
  // Emulated sums take so many instructions that the addresses don't matter.
  const bool has_aligned_kernel_ = op().method == backends::Method::kNative && shared_bytes_ > 0 &&
                                   suits_aligned_kernel(op().epilogue);
};

}  // namespace

std::unique_ptr<Operation> make_stencil(const Target& target, const plugin::Op& op) {
  return std::make_unique<Stencil>(target, op);
}

}  // namespace kernelc::cuda
