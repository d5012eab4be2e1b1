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

// What a Map computes. A `cast` between two types whose runs hold floats is a rounding, and a `bitcast` is between
// a narrow float and the integer of its size.
struct MapMeaning {
  backends::Opcode opcode;
  kc_element type;
  kc_element operand_type;  // of the first
  int operand_count = 1;
  int64_t outcomes = 0;  // of a comparison
};

// A table gives null for an opcode that is another's. A narrow result is still to be rounded.
struct ExprKernels {
  Map (*f32_map)(backends::Opcode opcode);
  Map (*f64_map)(backends::Opcode opcode);
  // These four take a float type narrower than f32.
  Map (*rounding)(kc_element element);
  Convert (*widening)(kc_element element);
  Convert (*narrowing)(kc_element element);
  // Between its run and its bits, as memory holds them.
  Map (*bits_map)(kc_element element, bool to_bits);
  // For values of E5M2, whose infinity a cast would saturate.
  Convert store_exact_e5m2;
  // Any byte but 0 is true.
  Convert load_bools;
};

struct FunctionKernels {
  Map (*f32_map)(backends::Opcode opcode);
  Map (*f64_map)(backends::Opcode opcode);
};

struct IntegerKernels {
  // It has the casts too. For a count of 1, its loops need no padding.
  Map (*map)(const MapMeaning& meaning);
  // Adds a run of coordinates to a gather's offsets, and clears `inside` where they leave the axis.
  void (*add_axis)(uint64_t* offsets, uint64_t* inside, const uint64_t* coordinates, uint64_t size, uint64_t stride,
                   int64_t count);
};

KC_TABLE_OF_EACH_PATH(ExprKernels, expr_kernels)
KC_TABLE_OF_EACH_PATH(FunctionKernels, function_kernels)
KC_TABLE_OF_EACH_PATH(IntegerKernels, integer_kernels)

}  // namespace kernelc::cpu
