// Slices whose offsets come from the device. No view can show those, so a kernel adds the offset to its
// coordinates, and checks it. The pass kc-device-slices turns
//
//     %number = tensor.extract %position[] : tensor<i64>
//     %offset = arith.index_cast %number : i64 to index
//     %y = tensor.extract_slice %x[%offset] [4] [1] : tensor<?xf32> to tensor<4xf32>
//
// into
//
//     %y = kcl.device_slice %x, %position, %c4, %c1 {dropped = []}
#include <fmt/format.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "ir/dialect/signature.hpp"
#include "ir/fusion/element_ops.hpp"
#include "ir/fusion/indexed_expr.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/core/elementwise.hpp"
#include "ir/ops/core/views/device_slices.td.hpp"
#include "ir/transforms/cleanup.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

namespace arith = mlir::arith;
namespace tensor = mlir::tensor;
using mlir::Operation;
using mlir::Value;
using plan::Expression;

// ---- The pass ----

class SliceRewriter {
 public:
  // In the program's order.
  void visit(Operation* op) {
    const auto on_device = [&](Value operand) { return device_numbers_.contains(operand); };
    if (mlir::isa<tensor::ExtractOp>(op) ||
        (is_element_op(op) && (!is_host_arithmetic(op) || llvm::any_of(op->getOperands(), on_device)))) {
      device_numbers_.insert(op->result_begin(), op->result_end());
    }
    if (auto extract = mlir::dyn_cast<tensor::ExtractOp>(op); extract && !extract.getIndices().empty())
      slice_first(extract);
    if (auto slice = mlir::dyn_cast<tensor::ExtractSliceOp>(op);
        slice && llvm::any_of(slice.getOffsets(), on_device))
      replace<DeviceSliceOp>(slice, slice.getSource());
    if (auto slice = mlir::dyn_cast<tensor::InsertSliceOp>(op);
        slice && llvm::any_of(slice.getOffsets(), on_device))
      replace<DeviceUpdateOp>(slice, slice.getDest(), slice.getSource());
  }

 private:
  // An element is a slice of rank 0.
  void slice_first(tensor::ExtractOp op) {
    mlir::OpBuilder builder(op);
    const auto offsets = llvm::to_vector_of<mlir::OpFoldResult>(op.getIndices());
    const llvm::SmallVector<mlir::OpFoldResult> ones(offsets.size(), builder.getIndexAttr(1));
    auto slice = tensor::ExtractSliceOp::create(builder, op.getLoc(), mlir::RankedTensorType::get({}, op.getType()),
                                                op.getTensor(), offsets, ones, ones);
    op->setOperands(slice.getResult());
    visit(slice);
  }

  static Value as_tensor(mlir::OpBuilder& builder, Value offset) {
    const mlir::Location place = offset.getLoc();
    auto cast = offset.getDefiningOp<arith::IndexCastOp>();
    auto extract = cast ? cast.getIn().getDefiningOp<tensor::ExtractOp>() : nullptr;
    if (extract && !extract.getType().isInteger(1)) return extract.getTensor();
    const Value number = arith::IndexCastOp::create(builder, place, builder.getI64Type(), offset);
    return tensor::FromElementsOp::create(builder, place, rank_0_type(number), number);
  }

  template <class Made, class Slice, class... Tensors>
  void replace(Slice op, Tensors... tensors) {
    mlir::OpBuilder builder(op);
    llvm::SmallVector<Value> window;
    for (const auto& list : {op.getMixedOffsets(), op.getMixedSizes(), op.getMixedStrides()}) {
      for (const mlir::OpFoldResult each : list) {
        Value value = mlir::dyn_cast<Value>(each);
        if (!value) {
          const int64_t number = count_of(mlir::cast<mlir::Attribute>(each));
          value = arith::ConstantOp::create(builder, op.getLoc(), builder.getIndexAttr(number));
        }
        const bool is_offset = window.size() < list.size();
        window.push_back(is_offset && device_numbers_.contains(value) ? as_tensor(builder, value) : value);
      }
    }
    const llvm::SmallBitVector dropped = op.getDroppedDims();
    op.getResult().replaceAllUsesWith(
        Made::create(builder, op.getLoc(), op.getType(), tensors..., window,
                     builder.getI64ArrayAttr(llvm::to_vector_of<int64_t>(dropped.set_bits()))));
  }

  llvm::DenseSet<Value> device_numbers_;
};

mlir::LogicalResult rewrite_device_slices(mlir::ModuleOp module, const PassOptions& /*options*/) {
  for (auto function : module.getOps<mlir::func::FuncOp>()) {
    SliceRewriter rewriter;
    function.walk([&](Operation* op) { rewriter.visit(op); });
    drop_unused_ops(function.front());
  }
  return mlir::success();
}

// After kc-loops, which turns the numbers that loops carry into tensors.
const Registration<PassInfo> kDeviceSlicesPass({"kc-device-slices",
                                                "Rewrite slices whose offsets come from the device", Stage::kTarget,
                                                150, rewrite_device_slices});

// ---- What both ops share ----

struct WindowAxis {
  Value device_offset;  // if it is set, `offset` is 0
  Expression offset;
  Expression size;
  Expression stride;
  Expression extent;  // of the whole tensor
  bool is_dropped;
};
using Window = std::vector<WindowAxis>;

template <class Op>
Window window_of(Op op, const Shape& extents, llvm::function_ref<Expression(Value)> integer) {
  const size_t rank = extents.size();
  const mlir::ValueRange given = op.getWindow();
  Window window;
  for (size_t axis = 0; axis < rank; ++axis) {
    const bool on_device = is_tensor(given[axis]);
    window.push_back({on_device ? given[axis] : Value(), on_device ? whole(0) : integer(given[axis]),
                      integer(given[rank + axis]), integer(given[2 * rank + axis]), extents[axis],
                      llvm::is_contained(op.getDropped(), static_cast<int64_t>(axis))});
  }
  return window;
}

// Requires all that the host can know. Returns the slice's shape.
template <class Op>
Shape require_fit(SizeRules& rules, Op op) {
  Shape shape;
  const Window window = window_of(op, rules.of(op.getX()), [&](Value value) { return rules.integer(value); });
  for (const auto [number, axis] : llvm::enumerate(window)) {
    for (plan::Require& rule : slice_rules(number, axis.offset, axis.size, axis.stride, axis.extent))
      rules.require(rule.left, rule.relation, rule.right, std::move(rule.message));
    if (!axis.is_dropped) shape.push_back(axis.size);
  }
  return shape;
}

// Where a place of the slice lies in the tensor. Under a bad offset it lies outside, so nothing is read or written.
std::vector<int> coordinates(Operation* op, const Window& window, FusedExpr& expr,
                             llvm::function_ref<int(const Expression&)> size, llvm::function_ref<int(Value)> load) {
  const auto apply = [&](const char* opcode, int left, int right) {
    return expr.apply(opcode, KC_ELEMENT_I64, {left, right});
  };
  const std::string message = check_message(op, "along axis {place}, the offset puts the slice outside its tensor");
  std::vector<int> all;
  for (int64_t kept = 0; const WindowAxis& axis : window) {
    int at = axis.is_dropped ? size(whole(0)) : expr.index(kept++);
    if (!is_one(axis.stride)) at = apply("muli", at, size(axis.stride));
    if (axis.offset != whole(0)) at = apply("addi", at, size(axis.offset));
    if (axis.device_offset) {
      const int given = expr.cast(KC_ELEMENT_I64, load(axis.device_offset));
      const int limit = size(axis.extent - (axis.size - whole(1)) * axis.stride);
      const int offset = expr.check_index(given, limit, size(whole(std::ssize(all))), message);
      const int fits = expr.apply("cmpi_ult", KC_ELEMENT_I1, {offset, limit});
      at = apply("addi", at, expr.apply("select", KC_ELEMENT_I64, {fits, offset, size(axis.extent)}));
    }
    all.push_back(at);
  }
  return all;
}

}  // namespace

// ---- kcl.device_slice ----

void DeviceSliceOp::sizes(SizeRules& rules) { rules.result(getResult(), require_fit(rules, *this)); }

void DeviceSliceOp::to_fused(FusedRewriter& rewriter) {
  IndexedExpr writer(rewriter.sizes);
  const Window window =
      window_of(*this, rewriter.sizes.of(getX()), [&](Value value) { return rewriter.sizes.of_integer(value); });
  const std::vector<int> from = coordinates(
      *this, window, writer.expr, [&](const Expression& size) { return writer.size(size); },
      [&](Value offset) { return writer.load_at(offset, {}); });
  writer.replace(rewriter, *this, writer.load_at(getX(), from));
}

// ---- kcl.device_update ----

void DeviceUpdateOp::sizes(SizeRules& rules) {
  const Shape slice = require_fit(rules, *this);
  const Shape source = rules.of(getSource());
  for (size_t axis = 0; axis < slice.size(); ++axis) {
    rules.require(
        source[axis], Relation::kEqual, slice[axis],
        fmt::format("along its axis {}, the source has size {{left}}, but the slice has {{right}}", axis));
  }
  rules.result(getResult(), rules.of(getX()));
}

Value DeviceUpdateOp::updated() { return getX(); }

void DeviceUpdateOp::lower(Lowerer& lowerer) {
  FunctionBuilder& builder = lowerer.builder;
  plan::Launch launch{.location = short_place_of(*this), .counters = lowerer.counters()};
  // What lies in x is copied first, so that x can be updated in place.
  const auto add_input = [&](Value tensor) {
    const plan::ValueId id = lowerer.id(tensor);
    const bool is_in_x = builder.owner(id) == builder.owner(lowerer.id(getX()));
    launch.inputs.push_back(is_in_x ? builder.copy(id, builder.declare_like(id), launch.location) : id);
    return static_cast<int>(launch.inputs.size()) - 1;
  };
  FusedExpr expr;
  const auto add_size = [&](const Expression& size) {
    if (is_constant(size)) return expr.integer(KC_ELEMENT_I64, size.integer);
    launch.parameters.push_back(size);
    return expr.add({"parameter", KC_ELEMENT_I64, {}, std::to_string(launch.parameters.size() - 1)});
  };
  const int value = expr.load(element_of(getSource()), add_input(getSource()));
  const Window window =
      window_of(*this, lowerer.shape(getX()), [&](Value each) { return lowerer.integer(*this, each); });
  std::vector<int> operands = coordinates(*this, window, expr, add_size, [&](Value offset) {
    return expr.load_at(element_of(offset), add_input(offset), {});
  });
  operands.insert(operands.begin(), value);
  expr.add({"store_at", expr.type(value), std::move(operands), "0"});
  const std::string text = expr.with_numbered_checks(launch.bad_index).text();
  launch.outputs = {builder.copy(lowerer.id(getX()), lowerer.id(getResult()), launch.location)};
  builder.launch(kElementwise, {{"formula", text}}, std::move(launch));
}

}  // namespace kernelc::ir
