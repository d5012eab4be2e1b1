// What the pass kc-scaling lends to an op's `apply_scaling`.
#pragma once

#include "ir/interfaces/op_interfaces.hpp"
#include "ir/ops/quantize/history_numbers.hpp"

namespace kernelc::ir {

// An operand as a plugin takes it. A plain one has no scales.
struct Scaled {
  mlir::Value data;
  mlir::Value scales;
  std::vector<int64_t> block;
  mlir::Value tensor_scale{};  // of NVFP4, if it has one, with the data's rank
};

// What to quantise, and how.
struct QuantizeRequest {
  mlir::Value x;
  Scaling recipe = Scaling::kNone;
  std::vector<int64_t> block;
  mlir::Value lengths;  // if set, what lies past a sequence's length along `padded_axis` counts as 0
  int padded_axis = 0;

  bool operator==(const QuantizeRequest&) const = default;
};

// The permutation that swaps the last two axes.
std::vector<int64_t> last_two_swapped(int64_t rank);

class ScalingRewriter {
 public:
  ScalingRewriter(mlir::MLIRContext* context, const plan::Target& given) : builder(context), target(given) {}

  // Requires each op's size rules, and calls its `apply_scaling`. An op that is replaced is left unused.
  mlir::LogicalResult rewrite(mlir::Block& block);

  // ---- For `apply_scaling` ----

  // The op's own, with "none" for "auto" and for those of FP4.
  Scaling recipe() const;

  // These make an op before the one that is being rewritten, with its place.
  template <class Op, class... Arguments>
  Op create(Arguments&&... arguments) {
    return Op::create(builder, op_->getLoc(), std::forward<Arguments>(arguments)...);
  }
  template <class Op>
  Op create_with(mlir::TypeRange types, mlir::ValueRange operands,
                 llvm::ArrayRef<mlir::NamedAttribute> attributes) {
    return create<Op>(types, operands, attributes);
  }

  // What `write` makes goes to the end of this block instead, and serves only that block.
  void within(mlir::Block& block, llvm::function_ref<void()> write);

  // Equal transposes are created once, so that their users can share a quantiser.
  mlir::Value transposed(mlir::Value x, const std::vector<int64_t>& axes);
  // A vector's last element, as a vector of one. It is shared likewise.
  mlir::Value last_of(mlir::Value vector);
  mlir::Value reshaped(mlir::Value x, const std::vector<int64_t>& shape);

  // To E4M3 or FP4, once for all ops that ask for the same. `role` is the operand's name in that of a history.
  Scaled quantized(const QuantizeRequest& request, const char* role);
  // To data and scales of these types, by a quantiser of its own.
  Scaled quantize_as(const QuantizeRequest& request, mlir::TypeRange types, Rounding rounding, const char* role);
  Scaled as_fp4(mlir::Value x, Scaling format, llvm::SmallVector<mlir::Type> types, Rounding rounding);

  mlir::OpBuilder builder;
  const plan::Target& target;

 private:
  mlir::LogicalResult rewrite(mlir::Operation* op);

  mlir::Operation* op_ = nullptr;
  int64_t number_ = 0;                                       // of `op_`
  llvm::DenseMap<llvm::StringRef, HistoryNumbers> numbers_;  // by the name of the op that the user wrote
  llvm::DenseMap<std::pair<mlir::Value, mlir::Attribute>, mlir::Value> transposes_;
  llvm::DenseMap<mlir::Value, mlir::Value> ends_;
  llvm::DenseMap<mlir::Value, std::vector<std::pair<QuantizeRequest, Scaled>>> quantized_;
};

}  // namespace kernelc::ir
