// The values of arith.constant, as plans hold them. A large one stays bytes all the way to the device.
#pragma once

#include <mlir/IR/Operation.h>

#include "plan/plan.hpp"

namespace kernelc::ir {

// A constant with more elements than this is a blob, unless they are all the same.
inline constexpr int64_t kMostListedElements = 256;

// Rewrites each dense_resource<...> as dense<...>, so that passes meet only one form. It emits an error for a
// resource that is missing or has the wrong size, and for a constant that is neither a number nor dense.
mlir::LogicalResult read_constants(mlir::Operation* module);

// Of a constant that has been read. A number or a splat has a list of one.
plan::Bits bits_of(mlir::Attribute value);

// Adds the blob of each constant within the op that has one.
void add_blobs(mlir::Operation* op, plan::Blobs& blobs);

}  // namespace kernelc::ir
