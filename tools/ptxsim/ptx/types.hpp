// PTX's data types and state spaces.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

namespace kernelc::ptxsim {

// clang-format off
enum class Type : uint8_t {
  kPred, kB8, kB16, kB32, kB64, kU8, kU16, kU32, kU64, kS8, kS16, kS32, kS64, kF32, kF32x2, kF64, kTf32,
  kF16, kF16x2, kBf16, kBf16x2, kE4m3, kE4m3x2, kE5m2, kE5m2x2, kUe8m0, kUe8m0x2
};
// clang-format on

struct TypeInfo {
  std::string_view name;
  uint8_t bits;
  Type element;  // The type itself, unless it packs two values.
};

inline constexpr auto kTypes = std::to_array<TypeInfo>({
    {"pred", 1, Type::kPred},    {"b8", 8, Type::kB8},        {"b16", 16, Type::kB16},
    {"b32", 32, Type::kB32},     {"b64", 64, Type::kB64},     {"u8", 8, Type::kU8},
    {"u16", 16, Type::kU16},     {"u32", 32, Type::kU32},     {"u64", 64, Type::kU64},
    {"s8", 8, Type::kS8},        {"s16", 16, Type::kS16},     {"s32", 32, Type::kS32},
    {"s64", 64, Type::kS64},     {"f32", 32, Type::kF32},     {"f32x2", 64, Type::kF32},
    {"f64", 64, Type::kF64},     {"tf32", 32, Type::kTf32},   {"f16", 16, Type::kF16},
    {"f16x2", 32, Type::kF16},   {"bf16", 16, Type::kBf16},   {"bf16x2", 32, Type::kBf16},
    {"e4m3", 8, Type::kE4m3},    {"e4m3x2", 16, Type::kE4m3}, {"e5m2", 8, Type::kE5m2},
    {"e5m2x2", 16, Type::kE5m2}, {"ue8m0", 8, Type::kUe8m0},  {"ue8m0x2", 16, Type::kUe8m0},
});

constexpr uint32_t bits_of(Type type) { return kTypes[static_cast<size_t>(type)].bits; }
constexpr uint32_t bytes_of(Type type) { return bits_of(type) / 8; }
constexpr Type element_of(Type type) { return kTypes[static_cast<size_t>(type)].element; }
constexpr bool is_pair(Type type) { return element_of(type) != type; }
constexpr bool is_signed(Type type) { return type >= Type::kS8 && type <= Type::kS64; }
constexpr bool is_float(Type type) { return type >= Type::kF32; }
constexpr bool is_fp8(Type type) { return type == Type::kE4m3 || type == Type::kE5m2; }

constexpr std::optional<Type> type_named(std::string_view name) {
  for (size_t i = 0; i < kTypes.size(); ++i) {
    if (kTypes[i].name == name) return static_cast<Type>(i);
  }
  return std::nullopt;
}

enum class Space : uint8_t { kGeneric, kGlobal, kShared, kLocal, kParam, kConst, kRegister };

constexpr std::optional<Space> space_named(std::string_view name) {
  if (name == "global") return Space::kGlobal;
  if (name == "shared" || name == "shared::cta" || name == "shared::cluster") return Space::kShared;
  if (name == "local") return Space::kLocal;
  if (name == "param" || name == "param::entry" || name == "param::func") return Space::kParam;
  if (name == "const") return Space::kConst;
  if (name == "reg") return Space::kRegister;
  return std::nullopt;
}

constexpr uint64_t round_up(uint64_t value, uint64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

}  // namespace kernelc::ptxsim
