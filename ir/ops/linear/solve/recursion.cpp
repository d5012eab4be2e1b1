#include "ir/ops/linear/solve/recursion.hpp"

#include "ir/dialect/verifiers.hpp"
#include "ir/ops/core/control/loops.hpp"
#include "ir/ops/linear/solve/leaves.hpp"

namespace kernelc::ir {
namespace {

using plan::Expression;
using plan::kNoAxis;
using plan::ValueId;
using Kind = Expression::Kind;

// A narrow leaf leaves more of the work to products, and a wide one takes fewer launches. The width follows the
// size alone, and not the device, since it decides the bits.
constexpr int64_t kLeafWidth = 64;
constexpr int64_t kLargestWithNarrowLeaves = 8192;

}  // namespace

Expression lowest_bit(const Expression& number) { return combine(Kind::kAnd, number, whole(0) - number); }

Expression pick(const Expression& condition, const Expression& if_so, const Expression& otherwise) {
  return otherwise + condition * (if_so - otherwise);
}

// ---- Blocks ----

Blocks::Blocks(Expression size, bool backward)
    : size_(std::move(size)),
      backward_(backward),
      width_(combine(Kind::kShiftLeft, whole(kLeafWidth),
                     combine(Kind::kLess, whole(kLargestWithNarrowLeaves), size_))),
      count_(max(divide_up(size_, width_), whole(1))) {}

Blocks Blocks::leading(Expression size) const {
  Blocks fewer = *this;
  fewer.size_ = std::move(size);
  fewer.count_ = max(divide_up(fewer.size_, width_), whole(1));
  return fewer;
}

Span Blocks::span(const Expression& first, const Expression& end) const {
  const auto edge = [&](const Expression& block) {
    return min((backward_ ? max(count_ - block, whole(0)) : block) * width_, size_);
  };
  return backward_ ? Span{edge(end), edge(first)} : Span{edge(first), edge(end)};
}

Span Blocks::half_ending_with(const Expression& index) const {
  const Expression end = index + whole(1);
  return span(combine(Kind::kAnd, end, index), end);
}

Span Blocks::half_after(const Expression& index) const {
  const Expression first = index + whole(1);
  return span(first, first + lowest_bit(first));
}

// ---- Views ----

ValueId as_matrices(FunctionBuilder& builder, ValueId tensor, bool transposed) {
  const int32_t last = builder.type(tensor).rank - 1;
  if (last == 0) return builder.view(tensor, {kNoAxis, 0, kNoAxis});
  return builder.view(tensor,
                      {last == 2 ? 0 : kNoAxis, transposed ? last : last - 1, transposed ? last - 1 : last});
}

ValueId as_batch(FunctionBuilder& builder, ValueId tensor, int32_t rank) {
  std::vector<int32_t> axes = row_major(builder.type(tensor).rank);
  if (std::ssize(axes) < rank) axes.insert(axes.begin(), kNoAxis);
  return builder.view(tensor, std::move(axes));
}

// ---- Recursion ----

mlir::LogicalResult verify_update(mlir::Operation* op) {
  auto types = op->getRegion(0).getArgumentTypes();
  if (types.size() != 3 || !llvm::all_equal(types))
    return error_at(op) << "its region must take three blocks of one type";
  return verify_yield(op, types.front());
}

Recursion::Recursion(Lowerer& lowerer, mlir::Operation* op, mlir::Value overwritten)
    : lowerer_(lowerer), op_(op), depth_(loops_around(op)) {
  lowerer.apply_sizes(op);
  builder_.copy(lowerer.id(overwritten), lowerer.id(op->getResult(0)), place_);
}

void Recursion::repeat(Expression count, llvm::function_ref<void(const Expression&)> write) {
  const Expression index = plan::iteration(depth_++);
  builder_.add(
      {plan::Loop{.count = std::move(count), .steps = lowerer_.scope([&] { write(index); }), .location = place_}});
  --depth_;
}

void Recursion::unless_empty(const Span& span, llvm::function_ref<void()> write) {
  builder_.add({plan::Branch{.test = span.size(), .taken = lowerer_.scope(write), .location = place_}});
}

ValueId Recursion::block(ValueId batch, std::initializer_list<Span> spans) {
  Shape offsets{whole(0)};
  Shape sizes{builder_.shape(batch)[0]};
  for (const Span& span : spans) {
    offsets.push_back(span.first);
    sizes.push_back(span.size());
  }
  return builder_.part(batch, std::move(offsets), sizes, Shape(sizes.size(), whole(1)));
}

void Recursion::factor(const PlanOp& leaf, plan::Attributes attributes, std::vector<ValueId> outputs,
                       Expression first, const std::string& failure) {
  plan::Launch launch{
      .outputs = std::move(outputs), .parameters = {std::move(first)}, .location = place_, .bad_index = failure};
  if (!failure.empty()) launch.counters = builder_.add_counter_set();
  builder_.launch(leaf, std::move(attributes), std::move(launch));
}

void Recursion::apply_triangular(const TriangularUse& use, ValueId a, ValueId x) {
  builder_.launch(kTriangularBlock,
                  {{"solve", int64_t{use.solve}},
                   {"lower", int64_t{use.lower}},
                   {"conj", int64_t{use.conj}},
                   {"unit_diagonal", int64_t{use.unit_diagonal}}},
                  {.inputs = {a}, .outputs = {x}, .location = place_});
}

void Recursion::swap_rows(ValueId pivots, Expression first, ValueId x) {
  builder_.launch(kSwapRows, {{"backward", int64_t{0}}},
                  {.inputs = {pivots}, .outputs = {x}, .parameters = {std::move(first)}, .location = place_});
}

void Recursion::update(const UpdateBlocks& blocks) {
  const auto [a, b, c] = blocks;
  // With one short name for each size, the product's checks are seen to hold, and its costs are quick to evaluate.
  const Expression batch = builder_.shape(c)[0];
  const Expression m = plan::extent(c, 1);
  const Expression n = plan::extent(c, 2);
  const Expression k = plan::extent(a, 2);
  builder_.set_shape(a, {batch, m, k});
  builder_.set_shape(b, {batch, n, k});
  builder_.set_shape(c, {batch, m, n});

  mlir::Block& body = op_->getRegion(0).front();
  for (const auto [argument, block] : llvm::zip(body.getArguments(), std::array{a, b, c}))
    lowerer_.bind(argument, block);
  const auto updated = mlir::cast<mlir::OpResult>(yielded_by(op_).front());
  if (!may_overwrite(updated, body.getArgument(2))) throw std::logic_error("a product can't update its c in place");
  lowerer_.bind(updated, c);
  lowerer_.lower_block(body);
}

}  // namespace kernelc::ir
