// The kernels' side of block_team.hpp: a barrier, and messages that need no fence.
//
// A barrier costs two fences and an atomic before any data moves. A message instead carries the number of its turn
// in each 64-bit word, which is written and read whole. So the reader just polls the data.
#pragma once

#include "backends/cuda/device/block.cuh"
#include "backends/cuda/device/block_team.hpp"

namespace kernelc::cuda {

class BlockTeam {
 public:
  KC_HD explicit BlockTeam(const TeamArguments& arguments)
      : arguments_(arguments), size_(numerics::lesser<int>(arguments.blocks, gridDim.x)) {}

  KC_HD int size() const { return size_; }
  KC_HD int rank() const { return blockIdx.x % size_; }
  // Blocks that make up no whole team have a number of count(), and must stay idle.
  KC_HD int number() const { return blockIdx.x / size_; }
  KC_HD int count() const { return gridDim.x / size_; }

  // As __syncthreads, for every thread of the team.
  KC_HD void synchronize() {
    __syncthreads();
    if (size_ == 1) return;
    arrivals_ += size_;
    if (threadIdx.x == 0) {
      auto* const count = reinterpret_cast<uint32_t*>(words());
      __threadfence();
      atomicAdd(count, 1U);
      uint32_t seen = 0;
      do {
        asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(seen) : "l"(count) : "memory");
      } while (static_cast<int32_t>(seen - arrivals_) < 0);
      __threadfence();
    }
    __syncthreads();
  }

  // Every thread calls this before each turn's messages. Alternate turns share memory. So in every turn, each block
  // must receive from every other, and each message that is ever read must be sent. If a place
  // changes hands, its new sender must have received the old message, which orders the two stores.
  KC_HD void next_turn() { ++turn_; }

  // A message is pairs of words of 48 bits, at an even place among the turn's words.
  template <int Words>
  KC_HD void send(int place, const uint64_t (&message)[Words]) const {
#pragma unroll
    for (int i = 0; i < Words; i += 2) {
      asm volatile("st.relaxed.gpu.global.v2.u64 [%0], {%1, %2};" ::"l"(messages() + place + i),
                   "l"(message[i] << kTagBits | tag()), "l"(message[i + 1] << kTagBits | tag())
                   : "memory");
    }
  }

  template <int Words>
  KC_HD void receive(int place, uint64_t (&message)[Words]) const {
    const uint64_t* const from = messages() + place;
    for (uint32_t differences = 1; (differences & kTagMask) != 0;) {
      differences = 0;
#pragma unroll
      for (int i = 0; i < Words; i += 2) {
        asm volatile("ld.relaxed.gpu.global.v2.u64 {%0, %1}, [%2];"
                     : "=l"(message[i]), "=l"(message[i + 1])
                     : "l"(from + i)
                     : "memory");
      }
#pragma unroll
      for (const uint64_t word : message) differences |= static_cast<uint32_t>(word) ^ turn_;
    }
#pragma unroll
    for (uint64_t& word : message) word >>= kTagBits;
  }

 private:
  static constexpr int kTagBits = 16;
  static constexpr uint32_t kTagMask = (1U << kTagBits) - 1;

  KC_HD uint64_t tag() const { return turn_ & kTagMask; }
  KC_HD uint64_t* words() const { return arguments_.words + number() * arguments_.team_words(); }
  KC_HD uint64_t* messages() const {
    return words() + TeamArguments::kBarrierWords + turn_ % 2 * arguments_.message_words;
  }

  const TeamArguments& arguments_;
  int size_;
  uint32_t arrivals_ = 0;
  uint32_t turn_ = 0;
};

}  // namespace kernelc::cuda
