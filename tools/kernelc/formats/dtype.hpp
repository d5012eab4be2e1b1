// The element types that files hold, and what each format calls them.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <kernelc/elements.hpp>
#include <optional>
#include <string_view>

namespace kernelc::formats {

// clang-format off
enum class Dtype {
  kBool, kI8, kI16, kI32, kI64, kU8, kU16, kU32, kU64,
  kE4M3, kE5M2, kE8M0, kF16, kBF16, kF32, kF64, kLongDouble, kComplexF32, kComplexF64
};
// clang-format on

enum class Family { kBool, kSigned, kUnsigned, kFloat, kComplex };

struct DtypeInfo {
  Dtype dtype;
  Family family;
  size_t bytes;
  std::string_view name;         // as the IR spells it, where the IR has it
  std::string_view numpy;        // with no byte order; empty where NumPy lacks it
  std::string_view safetensors;  // empty where safetensors lacks it
};

// The row of a type that the IR has.
constexpr DtypeInfo row_of(Dtype dtype, kc_element element, std::string_view numpy, std::string_view safetensors) {
  const Family family = is_float_element(element)      ? Family::kFloat
                        : is_complex_element(element)  ? Family::kComplex
                        : is_unsigned_element(element) ? Family::kUnsigned
                        : is_integer_element(element)  ? Family::kSigned
                                                       : Family::kBool;
  return {dtype, family,     static_cast<size_t>(element_bytes(element)), element_info(element).name,
          numpy, safetensors};
}

inline constexpr std::array<DtypeInfo, 19> kDtypes{{
    row_of(Dtype::kBool, KC_ELEMENT_I1, "b1", "BOOL"),
    row_of(Dtype::kI8, KC_ELEMENT_I8, "i1", "I8"),
    row_of(Dtype::kI16, KC_ELEMENT_I16, "i2", "I16"),
    row_of(Dtype::kI32, KC_ELEMENT_I32, "i4", "I32"),
    row_of(Dtype::kI64, KC_ELEMENT_I64, "i8", "I64"),
    row_of(Dtype::kU8, KC_ELEMENT_UI8, "u1", "U8"),
    {Dtype::kU16, Family::kUnsigned, 2, "ui16", "u2", "U16"},
    {Dtype::kU32, Family::kUnsigned, 4, "ui32", "u4", "U32"},
    {Dtype::kU64, Family::kUnsigned, 8, "ui64", "u8", "U64"},
    row_of(Dtype::kE4M3, KC_ELEMENT_F8E4M3FN, "", "F8_E4M3"),
    row_of(Dtype::kE5M2, KC_ELEMENT_F8E5M2, "", "F8_E5M2"),
    row_of(Dtype::kE8M0, KC_ELEMENT_F8E8M0FNU, "", "F8_E8M0"),
    row_of(Dtype::kF16, KC_ELEMENT_F16, "f2", "F16"),
    row_of(Dtype::kBF16, KC_ELEMENT_BF16, "", "BF16"),
    row_of(Dtype::kF32, KC_ELEMENT_F32, "f4", "F32"),
    row_of(Dtype::kF64, KC_ELEMENT_F64, "f8", "F64"),
    // As in NumPy, "f16" is whatever this machine's long double is.
    {Dtype::kLongDouble, Family::kFloat, sizeof(long double), "long double", "f16", ""},
    row_of(Dtype::kComplexF32, KC_ELEMENT_COMPLEX_F32, "c8", "C64"),
    row_of(Dtype::kComplexF64, KC_ELEMENT_COMPLEX_F64, "c16", ""),
}};

constexpr const DtypeInfo& info_of(Dtype dtype) { return kDtypes.at(static_cast<size_t>(dtype)); }

constexpr bool is_float(Dtype dtype) { return info_of(dtype).family == Family::kFloat; }
constexpr bool is_complex(Dtype dtype) { return info_of(dtype).family == Family::kComplex; }
// The type of a complex number's two parts. Any other type is its own.
constexpr Dtype part_dtype(Dtype dtype) {
  return dtype == Dtype::kComplexF64 ? Dtype::kF64 : dtype == Dtype::kComplexF32 ? Dtype::kF32 : dtype;
}
constexpr bool is_integral(Dtype dtype) { return !is_float(dtype) && !is_complex(dtype); }
constexpr bool is_fp8(Dtype dtype) { return is_float(dtype) && info_of(dtype).bytes == 1; }

// Looks a type up by one of its spellings: dtype_spelled(&DtypeInfo::numpy, "f8").
constexpr std::optional<Dtype> dtype_spelled(std::string_view DtypeInfo::* format, std::string_view spelling) {
  const auto* found = std::ranges::find(kDtypes, spelling, format);
  if (spelling.empty() || found == kDtypes.end()) return std::nullopt;
  return found->dtype;
}

static_assert(std::ranges::all_of(kElements,
                                  [](const kc_element_info& info) {
                                    return info.element == KC_ELEMENT_NONE ||
                                           dtype_spelled(&DtypeInfo::name, info.name).has_value();
                                  }),
              "files must be able to hold every element type");

}  // namespace kernelc::formats
