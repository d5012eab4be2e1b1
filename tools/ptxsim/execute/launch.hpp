// Runs a grid of blocks.
#pragma once

#include "tools/ptxsim/decode/program.hpp"
#include "tools/ptxsim/device/memory.hpp"
#include "tools/ptxsim/execute/global_history.hpp"

namespace kernelc::ptxsim {

struct Options {
  ptxsim_completion completion = PTXSIM_COMPLETE_LATE;
  uint64_t seed = 0;
  uint32_t host_threads = 1;
  bool finds_global_races = true;
};

struct Launch {
  const Program& program;
  const DeviceMemory& memory;
  Options options;
  int sm;  // Of the device, which can be newer than the program's target.
  Extent grid_size;
  Extent block_size;
  uint32_t dynamic_shared_bytes;
  std::byte* parameters;
  uint32_t cluster_blocks;           // Along x.
  uint64_t* visits = nullptr;        // If set, a count for each line of the PTX, which all host threads add to.
  GlobalHistory* history = nullptr;  // Without one, races on global memory are not looked for.
  Overlap overlap{};
  bool cooperative = false;  // All the blocks run at once, and may wait for each other.

  uint32_t block_warps() const { return round_up(volume(block_size), kLanes) / kLanes; }
};

constexpr Extent coordinates(uint64_t number, const Extent& size) {
  return {static_cast<uint32_t>(number % size[0]), static_cast<uint32_t>(number / size[0] % size[1]),
          static_cast<uint32_t>(number / size[0] / size[1])};
}

void add_counters(ptxsim_counters& total, const ptxsim_counters& part);

// Throws the fault of the lowest block that had one.
ptxsim_counters run_grid(const Launch& launch);

}  // namespace kernelc::ptxsim
