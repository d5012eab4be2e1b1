// sparse.sddmm, sparse.softmax and sparse.spmm, each as its own launch.
#include <fmt/format.h>

#include "backends/common/ops/sparse/unfused.hpp"
#include "backends/cuda/host/expr_source.hpp"
#include "backends/cuda/ops/sparse/operands.hpp"

namespace kernelc::cuda::sparse {
namespace {

class Sddmm : public OperationOf<backends::SddmmOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    return generated_unit("sparse_sddmm", "sparse/products.cuh", kernels_of("sparse::sddmm"),
                          types_source(op().element, op().types.out.element));
  }

  void launch(const Launch& launch, Queue& queue) const override {
    const Pattern pattern(launch.format);
    const auto [access, work] = Sharing(launch.format, {&launch.q, &launch.k}, 1);
    queue.start(
        access, blocks_for(work, pattern.rows, pattern.entries),
        SddmmArguments{work, features_of(launch.q), features_of(launch.k), features_of(launch.out), op().scale});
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
                          types_source(op().element, op().types.out.element));
  }

  size_t scratch_size(const Launch& launch) const override { return Partials(launch, op().element, 0).end(); }

  void launch(const Launch& launch, Queue& queue) const override {
    constexpr int kLaneBits = 3;
    const Pattern pattern(launch.format);
    const Work work{.format = data_of<const Header>(launch.format),
                    .heads = static_cast<int32_t>(launch.sizes.heads),
                    .chunks = 1,
                    .lane_bits = kLaneBits};
    const SoftmaxArguments job{work, features_of(launch.values), features_of(launch.out),
                               Partials(launch, op().element, 0).norms()};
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
    const std::string members = fmt::format("  using Value = {};\n  static constexpr bool kSoftmax = false;\n",
                                            device_type(op().types.values.element));
    return generated_unit("sparse_spmm", "sparse/products.cuh", kernels_of("sparse::spmm", {"sparse::merge_hubs"}),
                          types_source(op().element, op().types.out.element, members));
  }

  size_t scratch_size(const Launch& launch) const override { return partials(launch).end(); }

  void launch(const Launch& launch, Queue& queue) const override {
    const Pattern pattern(launch.format);
    const auto [access, work] = Sharing(launch.format, {&launch.x, &launch.out}, launch.sizes.d);
    const SumTargets targets = partials(launch).targets(launch.out);
    queue.start(access, blocks_for(work, pattern.rows, pattern.entries),
                SpmmArguments{work, features_of(launch.values), features_of(launch.x), targets});
    merge_hubs(queue, kAfterAccesses, pattern, {work, targets});
  }

 private:
  Partials partials(const Launch& launch) const { return {launch, op().element, launch.sizes.d}; }
};

}  // namespace
}  // namespace kernelc::cuda::sparse

namespace kernelc::cuda {

std::unique_ptr<Operation> make_sparse_sddmm(const Target& target, const plugin::Op& op) {
  return std::make_unique<sparse::Sddmm>(target, op);
}

std::unique_ptr<Operation> make_sparse_softmax(const Target& target, const plugin::Op& op) {
  return std::make_unique<sparse::Softmax>(target, op);
}

std::unique_ptr<Operation> make_sparse_spmm(const Target& target, const plugin::Op& op) {
  return std::make_unique<sparse::Spmm>(target, op);
}

}  // namespace kernelc::cuda
