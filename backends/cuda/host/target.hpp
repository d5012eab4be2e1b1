// What the shared code needs to know of an architecture. It never looks at the name.
#pragma once

#include <string_view>

namespace kernelc::cuda {

// The fastest way to multiply narrow types. f64 always takes mma.sync.
enum class MainLoop { kMmaSync, kWgmma, kTcgen05 };

// How FP8 digits are multiplied.
enum class Fp8Path {
  kAsF16,     // there is no FP8 instruction, so the digits are stored as f16
  kPromoted,  // the instruction is native, and keeps 14 bits
  kExact,     // the instruction is native, and keeps all the bits of f32
};

struct Target {
  std::string_view name;  // as --arch gives it
  std::string_view code;  // as NVRTC takes it
  Fp8Path fp8;
  MainLoop loop = MainLoop::kMmaSync;
  bool fast_fp64 = false;
  bool int8_needs_mma_sync = false;
  std::string_view also_runs{};  // an older target of the same plugin whose CUBINs run here
};

constexpr MainLoop int8_loop(const Target& target) {
  return target.int8_needs_mma_sync ? MainLoop::kMmaSync : target.loop;
}

// Elsewhere mma.sync would widen FP8 to f16, which holds a whole byte of a slice.
constexpr bool slices_as_fp8(const Target& target) {
  return target.fp8 == Fp8Path::kPromoted && target.loop == MainLoop::kMmaSync;
}

// As kc_unit's exact_bits.
inline constexpr int kInt32ExactBits = 30;
inline constexpr int kF32ExactBits = 24;
constexpr int fp8_exact_bits(const Target& target) { return target.fp8 == Fp8Path::kPromoted ? 14 : kF32ExactBits; }

}  // namespace kernelc::cuda
