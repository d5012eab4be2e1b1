// The table of element types in plugin.h, for C++.
#pragma once

#include <kernelc/plugin.h>

#include <array>
#include <string_view>

namespace kernelc {

// Not inline, so that a plugin and a host of different versions can never share one table.
constexpr auto kElements = std::to_array<kc_element_info>({KC_ELEMENTS(KC_ELEMENT_ROW)});

// False for a type that is newer than this header. The functions below throw for one.
constexpr bool is_known_element(kc_element element) { return static_cast<size_t>(element) < kElements.size(); }

constexpr const kc_element_info& element_info(kc_element element) { return kElements.at(element); }
constexpr int element_bytes(kc_element element) { return element_info(element).bits / 8; }

constexpr bool is_float_element(kc_element element) {
  return element_info(element).element_class == KC_CLASS_FLOAT;
}

constexpr bool is_complex_element(kc_element element) {
  return element_info(element).element_class == KC_CLASS_COMPLEX;
}

// The type of a complex number's two parts. Any other type is its own.
constexpr kc_element part_element(kc_element element) {
  if (element == KC_ELEMENT_COMPLEX_F64) return KC_ELEMENT_F64;
  return element == KC_ELEMENT_COMPLEX_F32 ? KC_ELEMENT_F32 : element;
}

constexpr int element_alignment(kc_element element) { return element_bytes(part_element(element)); }

// i1 is a predicate, and does not count.
constexpr bool is_integer_element(kc_element element) {
  return element_info(element).element_class == KC_CLASS_INTEGER;
}

constexpr bool is_unsigned_element(kc_element element) {
  return is_integer_element(element) && element_info(element).is_signed == 0;
}

// Null for an unknown name.
constexpr const kc_element_info* element_named(std::string_view name) {
  for (const kc_element_info& info : kElements) {
    if (info.name == name) return &info;
  }
  return nullptr;
}

}  // namespace kernelc
