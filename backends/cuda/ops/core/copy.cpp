// copy: orders the axes so that writes coalesce, and joins those that are contiguous on both sides.
#include <algorithm>

#include "backends/common/ops/core/copy.hpp"
#include "backends/cuda/host/operands.hpp"
#include "backends/cuda/ops/core/copy_arguments.hpp"

namespace kernelc::cuda {
namespace {

static_assert(CopyArguments::kMaxRank == KC_PLUGIN_MAX_RANK + 1);
using Axis = CopyArguments::Axis;

class Copy : public OperationOf<backends::CopyOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override { return {"copy", "core/copy.cuh", {{"copy_tensor"}}}; }

  void launch(const Launch& launch, Queue& queue) const override {
    const kc_operand& from = launch.x;
    const kc_operand& to = launch.out;
    const int bytes = op().element_bytes;
    // A complex element is aligned only to a part, so its two parts are one more axis.
    const int part = element_alignment(to.element);
    Axis axes[CopyArguments::kMaxRank] = {};
    axes[to.rank] = {bytes / part, part, part};
    for (int i = 0; i < to.rank; ++i) axes[i] = {to.shape[i], from.strides[i] * bytes, to.strides[i] * bytes};
    std::ranges::sort(axes, {}, [](const Axis& axis) { return std::abs(axis.to_bytes); });

    CopyArguments job{data_of<uint8_t>(from), data_of<uint8_t>(to), 1, part};
    for (const Axis& axis : axes) {
      if (axis.size > 1) append(job, axis);
    }
    queue.start(0, divide_up(job.elements, kBlockThreads), job);
  }

 private:
  static void append(CopyArguments& job, const Axis& axis) {
    job.elements *= axis.size;
    if (job.rank > 0) {
      Axis& last = job.axes[job.rank - 1];
      if (axis.from_bytes == last.size * last.from_bytes && axis.to_bytes == last.size * last.to_bytes) {
        last.size *= axis.size;
        return;
      }
    }
    job.axes[job.rank++] = axis;
  }
};

}  // namespace

std::unique_ptr<Operation> make_copy(const Target& target, const plugin::Op& op) {
  return std::make_unique<Copy>(target, op);
}

}  // namespace kernelc::cuda
