// Checks and reads the attributes of attributes.td, however a program spelled them.
#pragma once

#include <mlir/IR/BuiltinAttributes.h>

#include <array>
#include <cstdint>
#include <vector>

#include "ir/dialect/options.td.hpp"

namespace kernelc::ir {

// Whether it is true, false, 1, 0, or a bare name.
bool is_flag(mlir::Attribute attribute);
// Whether it is a finite number.
bool is_real(mlir::Attribute attribute);
// Whether it is an integer from `least` to `most`.
bool is_count(mlir::Attribute attribute, int64_t least, int64_t most);
// Whether it is a list, [1, 2] or array<i64: 1, 2>, of such integers.
bool is_counts(mlir::Attribute attribute, int64_t least, int64_t most);

// These read an attribute that has been checked.
bool flag_of(mlir::Attribute attribute);
double real_of(mlir::Attribute attribute);
int64_t count_of(mlir::Attribute attribute);
llvm::StringRef string_of(mlir::Attribute attribute);
std::vector<int64_t> counts_of(mlir::Attribute attribute);

template <Enum T>
bool is_enum(mlir::Attribute attribute) {
  return mlir::isa<mlir::StringAttr>(attribute) && enum_named<T>(string_of(attribute));
}

template <Enum T>
T enum_of(mlir::Attribute attribute) {
  return enum_named<T>(string_of(attribute)).value();
}

// The values of `scaling` that put an op in FP8.
inline constexpr std::array kRecipes{Scaling::kTensor, Scaling::kDelayed, Scaling::kBlock, Scaling::kMxfp8};

// Whether it puts a product's weights in FP4. To any other op, that means "none".
inline bool is_fp4(Scaling scaling) { return scaling == Scaling::kMxfp4 || scaling == Scaling::kNvfp4; }

// Whether it is among kRecipes.
inline bool is_recipe(Scaling scaling) {
  return scaling != Scaling::kNone && scaling != Scaling::kAuto && !is_fp4(scaling);
}

template <Enum T>
mlir::StringAttr enum_attribute(mlir::MLIRContext* context, T value) {
  return mlir::StringAttr::get(context, spelling(value));
}

}  // namespace kernelc::ir
