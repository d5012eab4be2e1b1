// Verifies the ops of residues.td.
#include <numeric>

#include "ir/dialect/complex.hpp"
#include "ir/ops/ozaki/residues.td.hpp"
#include "numerics/ozaki/images.hpp"
#include "numerics/ozaki/modular.hpp"

namespace kernelc::ir {
namespace {

using mlir::LogicalResult;
using mlir::success;

constexpr int64_t kMostModulus = numerics::PlaceValues::kMostForTwoSums;

// Prints each scheme once, at the top of the file.
struct SchemeAliases : mlir::OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(mlir::Attribute attribute, llvm::raw_ostream& name) const override {
    const auto scheme = mlir::dyn_cast<SchemeAttr>(attribute);
    if (!scheme) return AliasResult::NoAlias;
    name << (scheme.getComplex() ? "complex_" : "") << scheme.getUnits() << '_' << scheme.getAccuracy();
    return AliasResult::FinalAlias;
  }
};

const Registration<ModelLoader> kSchemeAliases([](mlir::MLIRContext& context) {
  context.getLoadedDialect<KCDialect>()->addInterfaces<SchemeAliases>();
});

LogicalResult verify_addend(mlir::Operation* op, mlir::Value c, double beta) {
  if (static_cast<bool>(c) != (beta != 0)) return error_at(op) << "it must have a c exactly when beta is not 0";
  return success();
}

bool is_split_of_side(mlir::Value digits, int64_t side) {
  mlir::Operation* split = digits.getDefiningOp();
  // It may not have been verified yet.
  return mlir::isa_and_present<ResidueSplitOp, ResiduePrepareOp>(split) && split->hasAttr("side") &&
         is_count(split->getAttr("side"), side, side);
}

}  // namespace

LogicalResult verify_same_scheme(mlir::Operation* op) {
  const auto scheme = op->getAttrOfType<SchemeAttr>("scheme");
  const auto is_misfit = [&](mlir::Type type) {
    return scheme && mlir::isa<mlir::TensorType>(type) && is_complex(type) != scheme.getComplex();
  };
  if (llvm::any_of(op->getOperandTypes(), is_misfit) || llvm::any_of(op->getResultTypes(), is_misfit))
    return error_at(op) << "its tensors must be complex just if its scheme is";
  mlir::Operation* stranger = nullptr;
  const auto compare = [&](mlir::Operation* other) {
    if (other->getAttr("scheme") && other->getAttr("scheme") != op->getAttr("scheme")) stranger = other;
  };
  for (const mlir::Value operand : op->getOperands()) {
    // The walk reaches into a kcl.tile_terms.
    if (mlir::Operation* maker = operand.getDefiningOp()) maker->walk(compare);
  }
  if (stranger == nullptr) return success();
  return error_at(op) << "its scheme is not that of the " << stranger->getName().getStringRef() << " before it";
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the declaration is generated.
LogicalResult SchemeAttr::verify(llvm::function_ref<mlir::InFlightDiagnostic()> error, llvm::StringRef units,
                                 mlir::DenseI64ArrayAttr moduli, mlir::DenseI64ArrayAttr radices,
                                 int64_t digit_limit, llvm::StringRef accuracy, int64_t bits, bool complex) {
  if (units != "int8" && units != "fp8")
    return error() << "units must be \"int8\" or \"fp8\", not \"" << units << '"';
  if (moduli.empty() || moduli.size() != radices.size())
    return error() << "a scheme needs moduli, and a radix for each";
  if (digit_limit < 1) return error() << "digit_limit must be positive, not " << digit_limit;
  if (accuracy == "bits" ? bits < 8 || bits > 64 : bits != 0 || !enum_named<Accuracy>(accuracy)) {
    return error() << "accuracy = \"" << accuracy << "\" with bits = " << bits << " is no contract";
  }
  for (int64_t i = 0; i < moduli.size(); ++i) {
    if (moduli[i] < 2) return error() << "a modulus must be at least 2, not " << moduli[i];
    if (complex && (moduli[i] > kMostModulus || numerics::root_of_minus_one(static_cast<int>(moduli[i])) == 0))
      return error() << "a complex scheme can't use " << moduli[i]
                     << ": a modulus needs a square root of -1, and is at most " << kMostModulus;
    for (int64_t j = 0; j < i; ++j) {
      if (std::gcd(moduli[i], moduli[j]) != 1) {
        return error() << "the moduli " << moduli[j] << " and " << moduli[i] << " are not coprime";
      }
    }
  }
  return success();
}

LogicalResult ResidueScaleOp::verify() {
  const bool fits = getCosts() ? getCosts()->size() == 3 && getSampled().size() == 2 : getSampled().empty();
  return fits ? success() : error_at(*this) << "to sample, it must have a, b and three costs";
}

LogicalResult ResidueSplitOp::verify() {
  if (getSide() > 1) return error_at(*this) << "side must be 0 or 1, not " << getSideAttr().getInt();
  const auto scales = mlir::dyn_cast<mlir::OpResult>(getScales());
  if (scales && mlir::isa<ResidueScaleOp>(scales.getOwner()) && scales.getResultNumber() != getSide() + 1) {
    return error_at(*this) << "its scales are the other side's";
  }
  return success();
}

LogicalResult ResidueProductOp::verify() {
  if (!is_split_of_side(getDigitsA(), 0) || !is_split_of_side(getDigitsB(), 1)) {
    return error_at(*this) << "its digits must come from a split of side 0, then one of side 1";
  }
  return success();
}

LogicalResult ResidueReconstructOp::verify() { return verify_addend(*this, getC(), getBeta()); }

LogicalResult ResidueFallbackOp::verify() {
  auto reconstruct = getAccepted().getDefiningOp<ResidueReconstructOp>();
  if (!reconstruct || getRejected().getDefiningOp() != reconstruct) {
    return error_at(*this) << "the accepted and the rejected entries must come from one kcl.residue_reconstruct";
  }
  return verify_addend(*this, getC(), getBeta());
}

}  // namespace kernelc::ir
