// sparse.spmv: gives short rows as many lanes as take the mean row in one step.
#include <fmt/format.h>

#include <bit>

#include "backends/common/ops/sparse/spmv.hpp"
#include "backends/cuda/host/addressing.hpp"
#include "backends/cuda/host/emulation.hpp"
#include "backends/cuda/ops/sparse/operands.hpp"
#include "backends/cuda/ops/sparse/spmv_arguments.hpp"

namespace kernelc::cuda::sparse {
namespace {

class Spmv : public OperationOf<backends::SpmvOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    std::vector<Kernel> kernels{
        {op().is_exact ? "sparse::exact_spmv" : "sparse::spmv", "Traits", kThreads},
        {op().is_exact ? "sparse::exact_hubs" : "sparse::add_hub_pieces", "Traits", kThreads}};
    if (has_aligned_kernel_) kernels.emplace_back("sparse::spmv", "AlignedTraits", kThreads);
    const std::string members = fmt::format(
        "using Value = {};\n  using Element = {};\n  using Method = {};\n  using Epilogue = After;",
        device_type(op().types.values.element), device_type(op().element), method_type(op().method, target()));
    return generated_unit("sparse_spmv", "sparse/spmv.cuh", std::move(kernels),
                          expr_source("After", op().epilogue) +
                              traits_source(members, has_aligned_kernel_ ? std::optional("") : std::nullopt));
  }

  size_t scratch_size(const Launch& launch) const override {
    const auto vectors = backends::SpmvOp::bind(launch, slots_);
    backends::require(size_product({vectors.heads, vectors.features}) <= INT32_MAX, "sparse.spmv",
                      "on a GPU, x must have fewer than 2^31 heads and features in all");
    if (op().is_exact) return 0;
    return size_product({most_partial_rows(launch.sizes.entries), vectors.heads, vectors.features, sizeof(double)});
  }

  void launch(const Launch& launch, Queue& queue) const override {
    const Pattern pattern(launch.format);
    const auto [heads, features, values, x, epilogue] = backends::SpmvOp::bind(launch, slots_);
    const unsigned lanes = lanes_for(pattern);
    const SpmvArguments job{epilogue,
                            values,
                            x,
                            data_of<const Header>(launch.format),
                            launch.scratch,
                            static_cast<int32_t>(heads),
                            static_cast<int32_t>(features),
                            std::countr_zero(lanes),
                            emulation_counters(launch)};
    // A grid strides over what it lacks warps for.
    const int64_t warps =
        std::max(divide_up(pattern.rows * lanes, kWarpThreads),
                 std::min(pattern.entries >> (kLongLevel + 1), pattern.rows + most_partial_rows(pattern.entries)));
    const bool is_aligned = has_aligned_kernel_ && values.strides[backends::kRowAxis] == 1 &&
                            x.strides[backends::kColumnAxis] == 1 &&
                            AlignedCheck(backends::Axes(std::array{heads, features, pattern.rows}).sizes(), 1, 1)
                                .expr(epilogue, slots_)
                                .holds();
    queue.start(is_aligned ? 2 : 0, divide_up(warps, kWarps), job);
    queue.start_persistent(1, divide_up(most_hubs(pattern.entries) * heads * features, op().is_exact ? 1 : kWarps),
                           job);
  }

 private:
  unsigned lanes_for(const Pattern& pattern) const {
    using enum backends::Method;
    if (op().is_exact) return 1;
    // The tensor cores sum over four lanes.
    const int64_t least = op().method == kInt8 || op().method == kFp8 ? 4 : 2;
    const int64_t wanted =
        divide_up(pattern.entries, std::max<int64_t>(pattern.rows, 1) * SpmvArguments::kLaneEntries);
    return std::bit_ceil<unsigned>(
        std::clamp<int64_t>(wanted, least, (1 << kLongLevel) / SpmvArguments::kLaneEntries));
  }

  const backends::ExprSlots slots_{op().epilogue};
  // Emulated and exact sums take so many instructions that the addresses don't matter.
  const bool has_aligned_kernel_ = op().method == backends::Method::kNative && suits_aligned_kernel(op().epilogue);
};

}  // namespace
}  // namespace kernelc::cuda::sparse

namespace kernelc::cuda {

std::unique_ptr<Operation> make_sparse_spmv(const Target& target, const plugin::Op& op) {
  return std::make_unique<sparse::Spmv>(target, op);
}

}  // namespace kernelc::cuda
