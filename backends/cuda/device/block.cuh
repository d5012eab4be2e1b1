// What the threads of a block do together.
#pragma once

#include "backends/cuda/device/arguments.hpp"
#include "backends/cuda/device/ptx/dependent_launch.cuh"
#include "backends/cuda/device/ptx/global_memory.cuh"

namespace kernelc::cuda {

inline constexpr uint32_t kWholeWarp = 0xFFFFFFFF;

KC_HD int lane_index() { return threadIdx.x % kWarpThreads; }

// The shuffle tells the compiler that the whole warp has one value.
KC_HD int warp_index() { return __shfl_sync(kWholeWarp, threadIdx.x / kWarpThreads, 0); }

// __shfl_xor_sync for a struct. The whole warp must call it.
template <class T>
KC_HD T from_lane_xor(T value, int mask) {
  uint32_t words[sizeof(T) / sizeof(uint32_t)];
  memcpy(words, &value, sizeof words);
#pragma unroll
  for (uint32_t& word : words) word = __shfl_xor_sync(kWholeWarp, word, mask);
  memcpy(&value, words, sizeof value);
  return value;
}

// Merges the values of each group of `size` threads, `stride` apart, and gives the result to all of them. Both
// numbers are powers of two. The order is fixed, so the result is too. The whole block must call it.
template <class T>
KC_HD T merge_in_groups(T value, int size, int stride) {
  __shared__ alignas(T) uint8_t storage[kBlockThreads * sizeof(T)];
  T* values = reinterpret_cast<T*>(storage);
  const int place = threadIdx.x / stride % size;
  values[threadIdx.x] = value;
  __syncthreads();
#pragma unroll 1
  for (int half = size / 2; half > 0; half /= 2) {
    if (place < half) {
      value.merge(values[threadIdx.x + half * stride]);
      values[threadIdx.x] = value;
    }
    __syncthreads();
  }
  value = values[threadIdx.x - place * stride];
  __syncthreads();
  return value;
}

// Copies `count` objects, with neighbouring threads on neighbouring words. The whole block must call it.
template <class T>
KC_HD void copy_together(T* to, const T* from, int count = 1) {
  constexpr int kWordBytes = sizeof(uint32_t);
  static_assert(sizeof(T) % kWordBytes == 0);
#pragma unroll 1
  for (int i = threadIdx.x; i < count * int{sizeof(T) / kWordBytes}; i += kBlockThreads) {
    reinterpret_cast<uint32_t*>(to)[i] = reinterpret_cast<const uint32_t*>(from)[i];
  }
}

// Moves each element one place down. A loop that reads only the first element and then calls this needn't be
// unrolled for the array to stay in registers, which keeps the code small and quick to compile.
template <class T, int Count>
KC_HD void shift_down(T (&values)[Count]) {
#pragma unroll
  for (int i = 1; i < Count; ++i) values[i - 1] = values[i];
}

// Fields of `Bits` bits, the first lowest, which move to and from memory in one instruction.
template <int Bits, int Count>
struct alignas(Bits* Count / 8) Packed {
  static constexpr int kInWord = 32 / Bits;

  uint32_t words[Count / kInWord];

  KC_HD uint32_t operator[](int i) const { return words[i / kInWord] >> (i % kInWord * Bits) & ((1U << Bits) - 1); }

  // Takes the low bits of each field(i).
  template <class Field>
  KC_HD static Packed of(const Field& field) {
    static_assert(Bits == 8 || Bits == 16);
    Packed packed;
#pragma unroll
    for (int i = 0; i < Count; i += kInWord) {
      if constexpr (Bits == 16) {
        packed.words[i / kInWord] = __byte_perm(field(i), field(i + 1), 0x5410);
      } else {
        packed.words[i / kInWord] = __byte_perm(__byte_perm(field(i), field(i + 1), 0x40),
                                                __byte_perm(field(i + 2), field(i + 3), 0x40), 0x5410);
      }
    }
    return packed;
  }
};

}  // namespace kernelc::cuda
