#include "backends/common/ops/sparse/spmv.hpp"

#include <utility>

namespace kernelc::backends {

SpmvOp::SpmvOp(const plugin::Op& op) : SparseSpmv(op) {
  require(types.x.rank >= 1 && types.x.rank <= 3, kName, "x must have rank 1 to 3");
  require_method_for(element, method, kName);
  require_types(sum_type_of(types.values.element) == sum_type_of(element), kName);
  require(!is_exact || method == Method::kInt64, kName, "an exact sum needs the method int64");
  epilogue = FusedExpr(op, "epilogue", {types.x.rank, own_inputs, 0, sum_type_of(element)});
}

void SpmvOp::check_shapes(const Launch& launch) const {
  kc_operand range = launch.x;
  const int64_t columns = std::exchange(range.shape[0], launch.sizes.rows);
  require_shapes(columns == launch.sizes.columns && epilogue.fits(launch, shape_of(range)) &&
                     launch.sizes.heads == (range.rank == 3 ? range.shape[1] : 1),
                 kName);
}

SpmvOp::Vectors SpmvOp::bind(const Launch& launch, const ExprSlots& slots) {
  constexpr int kNone = AxisOrder::kNoAxis;
  // Where the heads, the features and the columns lie, for each rank of x.
  static constexpr std::array<std::array<int, 3>, 3> kVectorAxes{{{kNone, kNone, 0}, {kNone, 1, 0}, {1, 2, 0}}};
  const kc_operand& x = launch.x;
  const AxisOrder order{x.rank, kVectorAxes.at(x.rank - 1)};
  Vectors vectors{launch.sizes.heads, x.rank == 1 ? 1 : x.shape[x.rank - 1], strided_of(launch.values),
                  strided_of(x), slots.bind(launch)};
  order.apply(vectors.x);
  order.apply(vectors.epilogue);
  return vectors;
}

}  // namespace kernelc::backends
