// The ops `sparse.format` and `sparse.edge_format`.
#pragma once

#include <algorithm>
#include "backends/common/checks.hpp"
#include "plan/ops/sparse/format.gen.hpp"

namespace kernelc::backends {

// What either op makes a format of.
struct GivenPattern {
  struct Indices {
    const void* data;
    bool is_64_bit;
    int64_t stride;
  };

  Indices rows;  // the offsets, if it is compressed
  Indices columns;
  bool compressed;
};

inline void check_format_shape(const kc_operand& format, std::string_view op) {
  require(std::max({format.shape[0], format.shape[1], format.shape[2]}) < INT32_MAX, op,
          "a sparse matrix must have fewer than 2^31 - 1 rows, columns and entries");
}

struct SparseFormatOp : ops::SparseFormat {
  using SparseFormat::SparseFormat;

  static void check_shapes(const Launch& launch) { check_format_shape(launch.pattern, kName); }

  static GivenPattern given(const Launch& launch) {
    const kc_operand& pattern = launch.pattern;
    const bool is_64_bit = pattern.element == KC_ELEMENT_I64;
    return {{pattern.rows, is_64_bit, 1}, {pattern.data, is_64_bit, 1}, pattern.compressed != 0};
  }
};

struct SparseEdgeFormatOp : ops::SparseEdgeFormat {
  using SparseEdgeFormat::SparseEdgeFormat;

  static void check_shapes(const Launch& launch) { check_format_shape(launch.format, kName); }

  static GivenPattern given(const Launch& launch) {
    const auto indices = [](const kc_operand& tensor) {
      return GivenPattern::Indices{tensor.data, tensor.element == KC_ELEMENT_I64, tensor.strides[0]};
    };
    return {indices(launch.row_indices), indices(launch.column_indices), false};
  }
};

}  // namespace kernelc::backends
