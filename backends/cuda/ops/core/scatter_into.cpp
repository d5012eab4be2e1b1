// scatter_into: sorts each row of indices unless it is short, so that one thread can fold an element's updates.
#include "backends/common/ops/core/scatter_into.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <utility>

#include "backends/cuda/host/expr_source.hpp"
#include "backends/cuda/host/operands.hpp"
#include "backends/cuda/ops/core/row_sorter.hpp"

namespace kernelc::cuda {
namespace {

using backends::ScatterTensors;
using numerics::ScatterFold;

enum ScatterKernel { kScatterUnsorted = kWholeRowKernels, kScatterSorted, kSumGroups };

class ScatterInto : public OperationOf<backends::ScatterIntoOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    std::vector<Kernel> kernels = sort_kernels(index_bytes_, /*selects=*/false);
    for (Kernel& kernel : kernels) kernel.is_helper = true;
    kernels.insert(kernels.end(), {{"scatter_unsorted", "Traits"}, {"scatter_sorted", "Traits"}});
    if (op().fold != ScatterFold::kSet) kernels.emplace_back("sum_groups", "Traits").is_helper = true;
    const std::string bits = fmt::format("Chunk<{}>", element_bytes_);
    return generated_unit(
        "scatter_into", "core/scatter_into.cuh", std::move(kernels),
        fmt::format("struct Traits {{\n  using Element = {};\n  using Value = {};\n  using Index = Chunk<{}>;\n"
                    "  static constexpr auto kFold = ScatterFold::{};\n  static constexpr int kRun = {};\n}};\n",
                    op().sums_floats() ? device_type(op().types.out.element) : bits,
                    value_bytes_ > element_bytes_ ? "float" : "Element", index_bytes_,
                    op().fold == ScatterFold::kSet   ? "kSet"
                    : op().fold == ScatterFold::kAdd ? "kAdd"
                                                     : "kLast",
                    run_));
  }

  // The sorter's scratch comes first, and then the sums of groups.
  size_t scratch_size(const Launch& launch) const override {
    const int64_t length = launch.indices.shape[op().axis];
    if (length <= ScatterIntoArguments::kMostUnsorted) return 0;
    return sorter_for(launch).scratch_bytes() +
           size_product({backends::rows_along(launch.out, op().axis), windows_of(length), value_bytes_});
  }

  void launch(const Launch& launch, Queue& queue) const override {
    ScatterIntoArguments job{.tensors = op().bind(launch), .bad_index = counter_of(launch, KC_COUNTER_BAD_INDEX)};
    const ScatterTensors& tensors = job.tensors;
    if (tensors.rows.count == 0 || tensors.columns.count == 0) return;
    const int64_t width = tensors.columns.sizes[backends::kColumnAxis];
    job.runs_across = divide_up(width, run_);
    job.runs = tensors.columns.count / width * job.runs_across;
    const auto start = [&](ScatterKernel kernel, int64_t places) {
      queue.start(kernel, divide_up(tensors.rows.count * places * job.runs, kBlockThreads), job);
    };
    if (tensors.length <= ScatterIntoArguments::kMostUnsorted) return start(kScatterUnsorted, tensors.length);

    const RowSorter sorter = sorter_for(launch);
    job.sorted = sorter.launch(indices_of(tensors), launch.scratch, queue);
    job.group_sums = static_cast<char*>(launch.scratch) + sorter.scratch_bytes();
    job.windows = windows_of(tensors.length);
    start(kSumGroups, job.windows);
    start(kScatterSorted, tensors.length);
  }

 private:
  // The indices alone, as something to sort.
  static backends::SortTensors indices_of(const ScatterTensors& tensors) {
    backends::SortTensors indices{.rows = {.count = tensors.rows.count},
                                  .steps = {tensors.steps[ScatterTensors::kIndices]},
                                  .x = tensors.indices,
                                  .length = tensors.length,
                                  .kept = tensors.length,
                                  .order = backends::order_of_indices(tensors)};
    for (int axis = 0; axis < backends::kAxes; ++axis) {
      indices.rows.sizes[axis] = tensors.rows.sizes[axis];
      indices.rows.strides[axis][backends::SortTensors::kX] = tensors.rows.strides[axis][ScatterTensors::kIndices];
    }
    return indices;
  }

  RowSorter sorter_for(const Launch& launch) const {
    const int64_t length = launch.indices.shape[op().axis];
    return {index_bytes_, backends::rows_along(launch.indices, op().axis), length, length,
            RowSorter::Output::kItems};
  }

  // There are none where no element can have a second group.
  int64_t windows_of(int64_t length) const {
    if (op().fold == ScatterFold::kSet || length <= numerics::kScatterGroup) return 0;
    return divide_up(length, numerics::kScatterGroup);
  }

  const int index_bytes_ = backends::bytes_of(op().types.indices.element);
  const int element_bytes_ = backends::bytes_of(op().types.out.element);
  const int value_bytes_ = op().sums_floats() ? std::max<int>(element_bytes_, sizeof(float)) : element_bytes_;
  // A run is one 16-byte access, unless that would take too many registers.
  const int run_ = std::min(16 / element_bytes_, 8);
};

}  // namespace

std::unique_ptr<Operation> make_scatter_into(const Target& target, const plugin::Op& op) {
  return std::make_unique<ScatterInto>(target, op);
}

}  // namespace kernelc::cuda
