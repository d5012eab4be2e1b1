// The simulated architectures and their limits.
#pragma once

#include <array>
#include <cstdint>

namespace kernelc::ptxsim {

struct Architecture {
  int sm;
  uint32_t shared_kib_per_multiprocessor;
  uint32_t threads_per_multiprocessor;
  uint32_t blocks_per_multiprocessor;
  uint32_t l2_mib;

  // The driver keeps 1 KiB for each block.
  constexpr uint32_t shared_bytes_per_block() const { return (shared_kib_per_multiprocessor - 1) * 1024; }
};

inline constexpr auto kArchitectures = std::to_array<Architecture>({
    {80, 164, 2048, 32, 40},
    {86, 100, 1536, 16, 6},
    {89, 100, 1536, 24, 72},
    {90, 228, 2048, 32, 50},
    {100, 228, 2048, 32, 126},
    {103, 228, 2048, 32, 126},
    {120, 100, 1536, 24, 96},
});

inline constexpr uint32_t kMaxThreadsPerBlock = 1024;
inline constexpr uint32_t kRegistersPerMultiprocessor = 65536;
inline constexpr uint32_t kSharedBytesWithoutOptIn = 48 * 1024;
inline constexpr std::array<uint32_t, 3> kMaxBlock = {1024, 1024, 64};
inline constexpr std::array<uint32_t, 3> kMaxGrid = {0x7fffffff, 65535, 65535};

}  // namespace kernelc::ptxsim
