// For ops that handle elements as bits.
#pragma once

#include <cstdint>

namespace kernelc::cpu {

// Calls `visit` with a zero of the unsigned integer that has 1, 2, 4 or 8 bytes.
template <class Visit>
auto with_unsigned_of_size(int bytes, const Visit& visit) {
  if (bytes == 8) return visit(uint64_t{});
  if (bytes == 4) return visit(uint32_t{});
  return bytes == 2 ? visit(uint16_t{}) : visit(uint8_t{});
}

}  // namespace kernelc::cpu
