// The memory that a compiled loop works in, which is part of a thread's scratch. It starts with the streams.
#pragma once

#include <cstddef>

#include "backends/cpu/fusion/jit/assembler.hpp"
#include "backends/cpu/fusion/jit/graph.hpp"

namespace kernelc::cpu::jit {

// An iteration interleaves up to this many groups, which hides the latency of a chain.
inline constexpr int kMostGroups = 4;

// Rows of elements that a loop reads or writes. The caller sets the first three members before each run.
struct Stream {
  uintptr_t first;
  int64_t step;      // in bytes: those of an element, or 0
  int64_t row_step;  // in bytes
  uintptr_t cursor;
};

// The registers that keep their meaning throughout. Calls preserve them.
inline constexpr Register kFrame = rbx;
inline constexpr Register kPool = rbp;

// Constants, and the addresses of functions. They are data, and so never lie in executable pages.
class Pool {
 public:
  struct alignas(kVectorBytes) Entry {
    uint64_t lanes[4];
  };

  Operand place_of(uint64_t bits) {
    size_t i = 0;
    while (i < entries.size() && entries[i].lanes[0] != bits) ++i;
    if (i == entries.size()) entries.push_back({bits, bits, bits, bits});
    return Operand::at(kPool, static_cast<int64_t>(i) * kVectorBytes);
  }

  std::vector<Entry> entries;
};

// After the streams come a call's arguments and buffers, a buffer for each stream's repeated element, and slots for
// the values that have no register.
class Frame {
 public:
  static constexpr int64_t kBufferBytes = kMostGroups * kGroup * sizeof(double);

  Frame(int64_t streams, bool has_calls)
      : arguments_((streams * int64_t{sizeof(Stream)} + kLine - 1) / kLine * kLine),
        repeats_(arguments_ + (has_calls ? kLine + 4 * kBufferBytes : 0)),
        slots_(repeats_ + streams * kBufferBytes) {}

  static Operand member(int64_t stream, size_t offset) {
    return Operand::at(kFrame, stream * int64_t{sizeof(Stream)} + static_cast<int64_t>(offset));
  }
  Operand arguments(size_t offset) const { return Operand::at(kFrame, arguments_ + static_cast<int64_t>(offset)); }
  Operand buffer(int64_t number) const { return Operand::at(kFrame, arguments_ + kLine + number * kBufferBytes); }
  Operand repeats(int64_t stream) const { return Operand::at(kFrame, repeats_ + stream * kBufferBytes); }
  Operand slot(int64_t number) const { return Operand::at(kFrame, slots_ + number * kVectorBytes); }
  int64_t bytes(int64_t slots) const { return (slot(slots).offset + kLine - 1) / kLine * kLine; }

 private:
  static constexpr int64_t kLine = 64;

  int64_t arguments_;
  int64_t repeats_;
  int64_t slots_;
};

}  // namespace kernelc::cpu::jit
