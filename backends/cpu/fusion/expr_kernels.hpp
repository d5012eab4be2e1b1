// The loops over runs of values that fused expressions are made of. In a run, every float narrower than f64 is a
// float, and an i1 is a bool.
#pragma once

#include "backends/common/fusion/fused_expr.hpp"
#include "backends/cpu/core/path_tables.hpp"

namespace kernelc::cpu {

// A multiple of every path's lanes.
inline constexpr int64_t kRunUnit = 16;

struct MapOperands {
  const void* runs[3];
  int64_t outcomes;  // of a comparison
};

// The runs are padded to whole units, and `out` is none of the operands.
using Map = void (*)(void* out, const MapOperands& in, int64_t count);
// It touches no element past `count`.
using Convert = void (*)(void* to, const void* from, int64_t count);

struct ExprKernels {
  // These two give null where the path has nothing faster than `scalar_map`.
  Map (*f32_map)(backends::Opcode opcode);
  Map (*f64_map)(backends::Opcode opcode);
  // The rest take a float type narrower than f32.
  Map (*rounding)(kc_element element);
  Convert (*widening)(kc_element element);
  Convert (*narrowing)(kc_element element);
};

KC_TABLE_OF_EACH_PATH(ExprKernels, expr_kernels)

// Between the run of a float type narrower than f32 and its bits, as memory holds them.
Map bits_map(kc_element narrow, bool to_bits);

// Any instruction but a bitcast that has operands, the first of which has type `from`. A narrow result is still to
// be rounded.
Map scalar_map(const backends::Instruction& instruction, kc_element from);

}  // namespace kernelc::cpu
