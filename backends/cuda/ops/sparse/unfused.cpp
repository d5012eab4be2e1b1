// sparse.sddmm, sparse.softmax and sparse.spmm: the three steps of attention, each alone.
#include <fmt/format.h>

#include "backends/cuda/host/expr_source.hpp"
#include "backends/cuda/ops/sparse/operands.hpp"

namespace kernelc::cuda::sparse {
namespace {

class Sddmm : public OperationOf<backends::SddmmOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    return generated_unit("sparse_sddmm", "sparse/products.cuh", kernels_of("sparse::sddmm"),
                          types_source(op().element, op().out));
  }

  void launch(const kc_launch& launch, Queue& queue) const override {
    const Pattern pattern(*launch.inputs[0]);
    const auto [access, work] = Sharing(launch, {launch.inputs[1], launch.inputs[2]}, 1);
    queue.start(access, blocks_for(work, pattern.rows, pattern.entries),
                SddmmArguments{work, features_of(launch.inputs[1]), features_of(launch.inputs[2]),
                               features_of(launch.outputs[0]), op().scale});
  }
};

class Softmax : public OperationOf<backends::SparseSoftmaxOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    return generated_unit("sparse_softmax", "sparse/softmax.cuh",
                          {{"sparse::softmax", "ScalarLoads", kThreads},
                           {"sparse::merge_norms", "ScalarLoads", kThreads},
                           {"sparse::finish_hubs", "ScalarLoads", kThreads}},
                          types_source(op().element, op().out));
  }

  size_t scratch_size(const kc_launch& launch) const override { return Partials(launch, 0).end(); }

  void launch(const kc_launch& launch, Queue& queue) const override {
    constexpr int kLaneBits = 3;
    const Pattern pattern(*launch.inputs[0]);
    const Work work{.format = data_of<const Header>(launch.inputs[0]),
                    .heads = static_cast<int32_t>(launch.inputs[1]->shape[1]),
                    .chunks = 1,
                    .lane_bits = kLaneBits};
    const SoftmaxArguments job{work, features_of(launch.inputs[1]), features_of(launch.outputs[0]),
                               Partials(launch, 0).norms()};
    const int64_t hubs = most_hubs(pattern.entries);
    queue.start(0, blocks_for(work, pattern.rows, pattern.entries), job);
    queue.start_persistent(1, divide_up(hubs * work.heads, kWarps), job);
    queue.start_persistent(2, blocks_for(work, hubs, pattern.entries), job);
  }
};

class Spmm : public OperationOf<backends::SpmmOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    const std::string members =
        fmt::format("  using Value = {};\n  static constexpr bool kSoftmax = false;\n", device_type(op().values));
    return generated_unit("sparse_spmm", "sparse/products.cuh", kernels_of("sparse::spmm", {"sparse::merge_hubs"}),
                          types_source(op().element, op().out, members));
  }

  size_t scratch_size(const kc_launch& launch) const override { return partials(launch).end(); }

  void launch(const kc_launch& launch, Queue& queue) const override {
    const Pattern pattern(*launch.inputs[0]);
    const kc_operand* x = launch.inputs[2];
    const auto [access, work] = Sharing(launch, {x, launch.outputs[0]}, x->shape[2]);
    const SumTargets targets = partials(launch).targets(launch.outputs[0]);
    queue.start(access, blocks_for(work, pattern.rows, pattern.entries),
                SpmmArguments{work, features_of(launch.inputs[1]), features_of(x), targets});
    merge_hubs(queue, kAfterAccesses, pattern, {work, targets});
  }

 private:
  static Partials partials(const kc_launch& launch) { return {launch, launch.outputs[0]->shape[2]}; }
};

}  // namespace
}  // namespace kernelc::cuda::sparse

namespace kernelc::cuda {

std::unique_ptr<Operation> make_sddmm(const Target& target, const plugin::Op& op) {
  return std::make_unique<sparse::Sddmm>(target, op);
}

std::unique_ptr<Operation> make_sparse_softmax(const Target& target, const plugin::Op& op) {
  return std::make_unique<sparse::Softmax>(target, op);
}

std::unique_ptr<Operation> make_spmm(const Target& target, const plugin::Op& op) {
  return std::make_unique<sparse::Spmm>(target, op);
}

}  // namespace kernelc::cuda
