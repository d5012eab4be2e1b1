// sort: works on bits, so types of one size share their kernels.
#include "backends/common/ops/core/sort.hpp"

#include <fmt/format.h>

#include "backends/cuda/ops/core/row_sorter.hpp"

namespace kernelc::cuda {
namespace {

class Sort : public OperationOf<backends::SortOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    return {fmt::format("sort_{}", element_bytes_), "core/sort.cuh",
            sort_kernels(element_bytes_, /*selects=*/true)};
  }

  size_t scratch_size(const Launch& launch) const override { return sorter_for(launch).scratch_bytes(); }

  void launch(const Launch& launch, Queue& queue) const override {
    const backends::SortTensors tensors = op().bind(launch);
    if (tensors.rows.count > 0 && tensors.kept > 0) sorter_for(launch).launch(tensors, launch.scratch, queue);
  }

 private:
  RowSorter sorter_for(const Launch& launch) const {
    return {element_bytes_, backends::rows_along(launch.x, op().axis), launch.x.shape[op().axis], op().kept(launch),
            RowSorter::Output::kResults};
  }

  const int element_bytes_ = backends::bytes_of(op().types.x.element);
};

}  // namespace

std::unique_ptr<Operation> make_sort(const Target& target, const plugin::Op& op) {
  return std::make_unique<Sort>(target, op);
}

}  // namespace kernelc::cuda
