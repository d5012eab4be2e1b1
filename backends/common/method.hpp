// What the ops that can emulate FP64 in registers share.
#pragma once

#include "backends/common/checks.hpp"
#include "plan/ops/fp64.gen.hpp"

namespace kernelc::backends {

using ops::Method;

inline void require_method_for(kc_element element, Method method, std::string_view op) {
  require(method == Method::kNative || element == KC_ELEMENT_F64, op, "only f64 has a method other than native");
}

// The type that sums of such elements are kept in.
inline kc_element sum_type_of(kc_element element) { return element == KC_ELEMENT_F64 ? element : KC_ELEMENT_F32; }

}  // namespace kernelc::backends
