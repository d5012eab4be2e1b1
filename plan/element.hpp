// The element types, as the IR spells them and as memory holds them.
#pragma once

#include <kernelc/plugin.h>

#include <algorithm>
#include <array>
#include <string_view>

namespace kernelc::plan {

struct ElementInfo {
  kc_element element;
  const char* name;
  int bytes;
};

inline constexpr std::array<ElementInfo, 11> kElements{{
    {KC_ELEMENT_NONE, "none", 1},
    {KC_ELEMENT_F64, "f64", 8},
    {KC_ELEMENT_F32, "f32", 4},
    {KC_ELEMENT_F16, "f16", 2},
    {KC_ELEMENT_BF16, "bf16", 2},
    {KC_ELEMENT_F8E4M3FN, "f8E4M3FN", 1},
    {KC_ELEMENT_F8E5M2, "f8E5M2", 1},
    {KC_ELEMENT_F8E8M0FNU, "f8E8M0FNU", 1},
    {KC_ELEMENT_I64, "i64", 8},
    {KC_ELEMENT_I32, "i32", 4},
    {KC_ELEMENT_I1, "i1", 1},
}};

constexpr const ElementInfo& info_of(kc_element element) { return kElements.at(element); }

// Null for an unknown name.
constexpr const ElementInfo* element_named(std::string_view name) {
  const auto* found = std::ranges::find_if(kElements, [&](const ElementInfo& info) { return info.name == name; });
  return found == kElements.end() ? nullptr : found;
}

}  // namespace kernelc::plan
