#include "ir/ops/sparse/checks.hpp"
#include "ir/ops/sparse/edge_pattern.td.hpp"
#include "ir/ops/sparse/launch.hpp"

namespace kernelc::ir {
namespace {

const PlanOp kEdgeFormat("sparse.edge_format", memory_bound);

}  // namespace

mlir::LogicalResult EdgePatternOp::verify() {
  return SparseChecks(*this)
      .ranks("rows", getRows(), 1, 1, "[entries]")
      .ranks("columns", getColumns(), 1, 1, "[entries]")
      .that(is_pattern(getResult()), "the result must be a pattern of i1, not ", getType())
      .passed();
}

void EdgePatternOp::sizes(SizeRules& rules) {
  const Size entries = rules.of("rows", getRows(), 0);
  rules.equal(entries, rules.of("columns", getColumns(), 0), "the numbers of entries differ");
  const Shape shape{rules.integer(getRowCount()), rules.integer(getColumnCount()), entries.value};
  for (const plan::Expression& size : shape) {
    rules.require(0, Relation::kAtMost, size, "a count is {right}, which is negative");
    rules.require(size, Relation::kAtMost, INT32_MAX - 1,
                  "a pattern can't have {left} rows, columns or entries, but {right} at most");
  }
  rules.result(getResult(), shape);
}

// Its plan value is the format, which is built only if an op reads it.
void EdgePatternOp::lower(Lowerer& lowerer) {
  const plan::ValueId format = lowerer.builder.declare({KC_OPERAND_OPAQUE}, lowerer.result_shape(getResult()));
  lowerer.bind(getResult(), format);
  const std::vector<mlir::Operation*> readers = readers_of_format(getResult());
  if (readers.empty()) return;
  lowerer.builder.launch(kEdgeFormat, format_for(readers),
                         {.inputs = {lowerer.id(getRows()), lowerer.id(getColumns())},
                          .outputs = {format},
                          .location = short_place_of(*this),
                          .counters = lowerer.counters(),
                          .bad_index = "kc.edge_pattern: an index of edge {place} is out of range"});
  lowerer.formats[getResult()] = format;
}

}  // namespace kernelc::ir
