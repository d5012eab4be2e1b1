// How a plan spells an op's scaled output.
#pragma once

#include "ir/interfaces/fused_op.hpp"

namespace kernelc::ir {

// The attributes, with those of the op's scaled output under their names in a plan, if it has one.
inline plan::Attributes with_scaled_output(mlir::Operation* op, plan::Attributes attributes) {
  const mlir::Attribute scaling = op->getAttr(kScaledOutput);
  if (!scaling) return attributes;
  attributes.erase(kScaledOutput.str());
  attributes["quantize"] = string_of(scaling).str();
  if (const mlir::Attribute rounding = op->getAttr("rounding")) attributes["rounding"] = string_of(rounding).str();
  return attributes;
}

}  // namespace kernelc::ir
