// What the FP64 contracts promise of kc.spmm.
#include <numeric>

#include "tools/kernelc/check/sum_contract.hpp"
#include "tools/kernelc/formats/convert.hpp"

namespace kernelc::check {
namespace {

using formats::Dtype;

Expected spmm(const SourceOp& op, const std::vector<Expected>& inputs, Workers& workers) {
  const std::optional<formats::Pattern>& pattern = inputs[0].pattern;
  const formats::Dense& values = inputs[0].nearest;
  if (!pattern || values.shape.empty()) return {};
  const formats::Dense offsets = convert(pattern->offsets, Dtype::kI64);
  const formats::Dense columns = convert(pattern->indices, Dtype::kI64);
  formats::Shape shape = inputs[1].nearest.shape;
  shape[0] = pattern->rows;
  const int64_t width = std::accumulate(shape.begin() + 1, shape.end(), int64_t{1}, std::multiplies());
  const int64_t heads = values.shape.size() == 2 ? values.shape[1] : 1;
  return promised_sums(op, op.accuracy() == "exact", inputs, shape, workers, [&](int64_t at, ContractSum& entry) {
    const auto bounds = offsets.elements<int64_t>().subspan(at / width);
    for (int64_t i = bounds[0]; i < bounds[1]; ++i) {
      entry.add(values.elements<double>()[i * heads + at % width / (width / heads)],
                inputs[1].nearest.elements<double>()[columns.elements<int64_t>()[i] * width + at % width]);
    }
  });
}

[[maybe_unused]] const bool kHasSpmm = register_reference("kc.spmm", spmm);

}  // namespace
}  // namespace kernelc::check
