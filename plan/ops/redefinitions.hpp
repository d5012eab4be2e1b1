// Attributes whose meaning a later version of the plugin ABI changed. See `redefined` in plan_op.td.
#pragma once

#include <span>
#include <string_view>

namespace kernelc::plan::ops {

struct Redefinition {
  std::string_view op;
  std::string_view attribute;
  int since;
};

std::span<const Redefinition> redefinitions();

}  // namespace kernelc::plan::ops
