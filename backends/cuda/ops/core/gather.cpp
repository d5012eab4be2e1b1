// gather: moves elements as bits, so types of one size share a kernel.
#include <fmt/format.h>

#include "backends/common/ops/core/gather.hpp"
#include "backends/cuda/host/patching.hpp"

namespace kernelc::cuda {
namespace {

class Gather : public OperationOf<backends::GatherOp> {
 public:
  Gather(const Target& target, const plugin::Op& source)
      : OperationOf(target, source), tile_config_(op().types.out.rank, 16 / op().element_bytes, 2) {}

  TranslationUnit unit() const override {
    return tile_config_.unit({"gather"}, "core/gather.cuh",
                             fmt::format("using Element = Chunk<{}>;\n  using Index = {};", op().element_bytes,
                                         device_type(op().types.indices.element)));
  }

  void launch(const Launch& launch, Queue& queue) const override {
    GatherArguments job{.bad_index = counter_of(launch, KC_COUNTER_BAD_INDEX)};
    job.patching = tile_config_.patching(backends::GatherOp::bind(launch, job.tensors));
    queue.start(0, job.patching.count, job);
  }

 private:
  TileConfig tile_config_;
};

}  // namespace

std::unique_ptr<Operation> make_gather(const Target& target, const plugin::Op& op) {
  return std::make_unique<Gather>(target, op);
}

}  // namespace kernelc::cuda
