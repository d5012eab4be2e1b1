// Teams of blocks that wait for each other, in a cooperative launch. block_team.cuh is the kernels' side.
#pragma once

#include "backends/cuda/device/arguments.hpp"

namespace kernelc::cuda {

struct TeamArguments {
  // The barrier's count has a cache line to itself.
  static constexpr int kBarrierWords = 16;

  // The barrier, and the messages of two turns.
  KC_HD int64_t team_words() const { return kBarrierWords + 2 * message_words; }

  // Of a team, if the grid has that many. A team of one needs no memory, and no cooperative launch.
  int blocks;
  int64_t message_words;  // that a team sends in one turn; even
  uint64_t* words;        // team_words() for each team, all 0 at the launch
};

}  // namespace kernelc::cuda
