// pool, and depthwise conv: a general kernel for any strides, and for most epilogues an aligned one.
#include "backends/cuda/ops/convolution/direct.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backends/cuda/host/addressing.hpp"
#include "backends/cuda/host/expr_source.hpp"
#include "backends/cuda/host/operands.hpp"
#include "backends/cuda/ops/convolution/images.hpp"

namespace kernelc::cuda {
namespace {

using backends::ConvOp;
using backends::PoolOp;
using backends::WindowForm;

// Places in the unit's kernels. A unit that has no aligned kernel has no packer either.
enum DirectKernel : size_t { kGeneral, kAligned, kPacker };

backends::Axes::Sizes sizes_of(backends::Shape shape) { return backends::Axes(shape).sizes(); }

template <class Op>
class Direct : public OperationOf<Op> {
 public:
  using Launch = typename Op::Launch;
  using OperationOf<Op>::OperationOf;
  using OperationOf<Op>::op;

  void check_limits(const Launch& launch) const override {
    const WindowForm::ResultShape shape = Op::result_shape(launch);
    require_short_axes(Op::kName, op().window, launch.x, shape);
    backends::require(image_threads(shape, 1) <= INT32_MAX, Op::kName,
                      "on a GPU, an image of its result must have fewer than 2^33 entries");
  }

 protected:
  int element_bytes() const { return backends::bytes_of(op().element); }
  int run() const { return kChannelChunkBytes / element_bytes(); }

  TranslationUnit unit_of(std::string_view kernel, std::string_view fold, bool has_aligned,
                          std::vector<Kernel> helpers) const {
    const auto& width = op().window[2];
    const std::string_view shared = width.stride == width.dilation       ? "4, 1"
                                    : width.stride == 2 * width.dilation ? "3, 2"
                                                                         : "";
    const std::string members = fmt::format(
        "using Input = {};\n  using Epilogue = EpilogueExpr;\n  using Sharing = SharedPixels<>;\n"
        "  static constexpr Fold kFold = Fold::{};",
        device_type(op().element), fold);
    std::vector<Kernel> kernels{{kernel, "Traits"}};
    std::optional<std::string> aligned;
    if (has_aligned) {
      aligned = fmt::format("using Sharing = SharedPixels<{}>;", shared);
      kernels.emplace_back(kernel, "AlignedTraits");
      kernels.insert(kernels.end(), helpers.begin(), helpers.end());
    }
    return generated_unit(kernel, "convolution/direct.cuh", std::move(kernels),
                          expr_source("EpilogueExpr", op().epilogue) + traits_source(members, aligned));
  }

  DirectArguments arguments_of(const Launch& launch) const {
    DirectArguments job{.epilogue = slots_.bind(launch),
                        .x = backends::strided_of(launch.x),
                        .width = static_cast<uint32_t>(launch.width),
                        .group_filters = Divider::by(1)};
    std::ranges::transform(op().window, job.window, narrowed);
    std::copy_n(launch.x.shape + 1, kSpatialAxes, job.sizes);
    return job;
  }

  bool is_aligned(const DirectArguments& job, const Launch& launch) const {
    const auto check = [&](backends::Shape shape) {
      return AlignedCheck(sizes_of(shape), WindowForm::kRank, run());
    };
    return check(Op::result_shape(launch)).expr(job.epilogue, slots_).holds() &&
           check(backends::shape_of(launch.x)).runs(job.x, op().element).holds();
  }

  void start(DirectArguments& job, const Launch& launch, DirectKernel kernel, Queue& queue) const {
    const auto [batch, depth, height, width, channels] = Op::result_shape(launch);
    const int own_run = kernel == kAligned ? run() : 1;
    const int64_t each = image_threads(Op::result_shape(launch), own_run);
    if (each == 0) return;
    const int64_t strips = divide_up(width, DirectArguments::kStrip);
    job.channels_are_close = kernel == kAligned || !pixels_are_closer(images_of(launch.x));
    job.fastest = Divider::by(job.channels_are_close ? channels / own_run : strips);
    job.slower = raster_of(job.channels_are_close ? SpatialSizes{depth, strips, height}
                                                  : SpatialSizes{channels, depth, height});
    for (int64_t first = 0; first < batch; first += INT32_MAX / each) {
      job.first_image = first;
      job.count = std::min(INT32_MAX / each, batch - first) * each;
      queue.start_whole(kernel, divide_up(job.count, kBlockThreads), job);
    }
  }

 private:
  static int64_t image_threads(const WindowForm::ResultShape& shape, int run) {
    return static_cast<int64_t>(
        size_product({shape[1], shape[2], divide_up(shape[3], DirectArguments::kStrip), shape[4] / run}));
  }

  const backends::ExprSlots slots_{op().epilogue};
};

class Pool : public Direct<PoolOp> {
 public:
  using Direct::Direct;

  TranslationUnit unit() const override {
    using enum backends::ops::PoolKind;
    return unit_of("pool", op().kind == kMax ? "kMax" : op().kind == kSum ? "kSum" : "kAverage", has_aligned_, {});
  }

  void launch(const Launch& launch, Queue& queue) const override {
    DirectArguments job = arguments_of(launch);
    start(job, launch, has_aligned_ && is_aligned(job, launch) ? kAligned : kGeneral, queue);
  }

 private:
  const bool has_aligned_ = suits_aligned_kernel(op().epilogue);
};

class Depthwise : public Direct<ConvOp> {
 public:
  using Direct::Direct;

  TranslationUnit unit() const override {
    return unit_of("depthwise", "kWeightedSum", has_aligned_, {PackedImages::kernel(element_bytes())});
  }

  size_t scratch_size(const Launch& /*launch*/) const override { return has_aligned_ ? packed_.image_bytes() : 0; }

  void launch(const Launch& launch, Queue& queue) const override {
    DirectArguments job = arguments_of(launch);
    job.group_filters = Divider::by(std::max<int64_t>(op().group_filters, 1));
    const int64_t* const strides = launch.w.strides;
    job.w = {launch.w.data, {0, 0, 0, 0, strides[1], strides[2], strides[3], strides[0]}};
    if (!has_aligned_ || !is_aligned(job, launch)) return start(job, launch, kGeneral, queue);
    const int64_t shape[] = {op().taps[0], op().taps[1], op().taps[2], op().groups};
    if (!AlignedCheck(sizes_of(shape), WindowForm::kRank, run()).runs(job.w, op().element).holds()) {
      // The filters become the channels of one image.
      Images w = images_of(launch.w);
      w.channel_bytes = w.image_bytes;
      packed_.pack(w, 1, static_cast<uint8_t*>(launch.scratch), queue, kPacker);
      job.w = {launch.scratch, {0, 0, 0, 0, shape[1] * shape[2] * shape[3], shape[2] * shape[3], shape[3], 1}};
    }
    start(job, launch, kAligned, queue);
  }

 private:
  const PackedImages packed_{
      element_bytes(), {op().taps[0], op().taps[1], op().taps[2]}, 1, op().groups, op().groups};
  const bool has_aligned_ = suits_aligned_kernel(op().epilogue) && op().group_filters == 1 &&
                            op().groups % run() == 0 && packed_.image_bytes() <= INT32_MAX;
};

}  // namespace

std::unique_ptr<Operation> make_pool(const Target& target, const plugin::Op& op) {
  return std::make_unique<Pool>(target, op);
}

std::unique_ptr<Operation> make_depthwise(const Target& target, const plugin::Op& op) {
  return std::make_unique<Depthwise>(target, op);
}

}  // namespace kernelc::cuda
