// A graph as machine code that runs over rows and columns.
#pragma once

#include "backends/cpu/fusion/jit/executable_code.hpp"
#include "backends/cpu/fusion/jit/frame.hpp"

namespace kernelc::cpu::jit {

// It never changes, so any number of threads may run it, each with a frame of its own.
class CompiledLoop {
 public:
  // Throws std::system_error if the system refuses executable memory.
  static CompiledLoop of(const Graph& graph);

  // A multiple of 64, and to be aligned to that.
  int64_t frame_bytes() const { return frame_bytes_; }

  // Neither count is 0, and the columns are whole groups. It uses up each stream's `first`.
  void run(Stream* frame, int64_t rows, int64_t columns) const {
    code_.entry<void(Stream*, const void*, int64_t, int64_t)>()(frame, pool_.entries.data(), rows, columns);
  }

 private:
  CompiledLoop(std::span<const uint8_t> code, Pool pool, int64_t frame_bytes)
      : code_(code), pool_(std::move(pool)), frame_bytes_(frame_bytes) {}

  ExecutableCode code_;
  Pool pool_;
  int64_t frame_bytes_;
};

}  // namespace kernelc::cpu::jit
