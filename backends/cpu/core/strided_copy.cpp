#include "backends/cpu/core/strided_copy.hpp"

#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace kernelc::cpu {
namespace {

// What a call of memmove costs, in elements that a plain loop would copy.
constexpr int64_t kShortRow = 8;

template <class T>
void copy_row(char* to, int64_t to_step, const char* from, int64_t from_step, int64_t count) {
  constexpr int64_t kBytes = sizeof(T);
  constexpr int64_t kInVector = 16 / kBytes;
  if (to_step == 1 && from_step == 1 && count > kShortRow) {
    std::memmove(to, from, count * kBytes);
    return;
  }
  int64_t i = 0;
  if (to_step == 1 && from_step == 0) {
    T same[kInVector];
    for (T& each : same) std::memcpy(&each, from, kBytes);
    for (; i + kInVector <= count; i += kInVector) std::memcpy(to + i * kBytes, same, sizeof same);
  }
#pragma GCC unroll 4
  for (; i < count; ++i) std::memmove(to + i * to_step * kBytes, from + i * from_step * kBytes, kBytes);
}

template <class T>
void copy_rows(char* to, Steps to_steps, const char* from, Steps from_steps, int64_t rows, int64_t columns) {
  constexpr int64_t kBytes = sizeof(T);
  for (int64_t row = 0; row < rows; ++row) {
    copy_row<T>(to + row * to_steps.row * kBytes, to_steps.column, from + row * from_steps.row * kBytes,
                from_steps.column, columns);
  }
}

}  // namespace

void copy_strided(void* to, Steps to_steps, const void* from, Steps from_steps, int64_t rows, int64_t columns,
                  int element_bytes) {
  // The inner loop takes the shorter steps, so that it uses up each cache line before a long stride can evict it.
  const int64_t along = std::abs(to_steps.column) + std::abs(from_steps.column);
  const int64_t down = std::abs(to_steps.row) + std::abs(from_steps.row);
  if (rows > 1 && (down < along || (columns < 4 && rows > columns))) {
    std::swap(rows, columns);
    std::swap(to_steps.row, to_steps.column);
    std::swap(from_steps.row, from_steps.column);
  }
  const auto copy = element_bytes == 16  ? copy_rows<std::array<uint64_t, 2>>
                    : element_bytes == 8 ? copy_rows<uint64_t>
                    : element_bytes == 4 ? copy_rows<uint32_t>
                    : element_bytes == 2 ? copy_rows<uint16_t>
                                         : copy_rows<uint8_t>;
  copy(static_cast<char*>(to), to_steps, static_cast<const char*>(from), from_steps, rows, columns);
}

}  // namespace kernelc::cpu
