// A few neighbouring elements of a tensor in one thread's registers, moved by the widest instructions that fit.
#pragma once

#include "backends/cuda/device/addressing.cuh"
#include "backends/cuda/device/ptx/narrow.cuh"

namespace kernelc::cuda {

template <int Bytes>
KC_HD auto unsigned_of_size() {
  if constexpr (Bytes == 1) return uint8_t{};
  if constexpr (Bytes == 2) return uint16_t{};
  if constexpr (Bytes == 4) return uint32_t{};
  if constexpr (Bytes == 8) return uint64_t{};
  if constexpr (Bytes >= 16) return uint4{};
}

// What one instruction can move of that many bytes.
template <int Bytes>
using Chunk = decltype(unsigned_of_size<Bytes>());

template <class To, class From>
KC_HD To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// N is a power of two. Elements stay packed until they are used, so nothing waits for a load before then.
template <class T, int N>
struct Run {
  static constexpr int kBytes = N * sizeof(T);
  using Bits = Chunk<sizeof(T)>;
  using Word = Chunk<sizeof(T) == 8 ? 8 : numerics::lesser(kBytes, 4)>;
  using Vector = Chunk<kBytes>;
  static constexpr int kInWord = sizeof(Word) / sizeof(T);
  static constexpr int kVectors = kBytes / sizeof(Vector);

  Word words[N / kInWord];

  KC_HD T operator[](int i) const {
    return same_bits<T>(static_cast<Bits>(words[i / kInWord] >> (i % kInWord * sizeof(T) * 8)));
  }

  // The same, widened. A BF16 goes straight from its word to a float's register.
  KC_HD auto wide(int i) const {
    if constexpr (kSameType<T, BF16>) {
      float x;
      // NOLINTNEXTLINE(bugprone-branch-clone): it does not compare the text of asm.
      if (i % 2 == 0) {
        asm("shl.b32 %0, %1, 16;" : "=f"(x) : "r"(pair(i)));
      } else {
        asm("and.b32 %0, %1, 0xFFFF0000;" : "=f"(x) : "r"(pair(i)));
      }
      return x;
    } else {
      return widen((*this)[i]);
    }
  }

  // Of 16-bit elements, as in epilogue/pairs.cuh.
  KC_HD uint32_t pair(int i) const { return words[i / 2]; }

  // Elements must be set in order, from the first.
  KC_HD void set(int i, T value) {
    const Word moved = static_cast<Word>(same_bits<Bits>(value)) << (i % kInWord * sizeof(T) * 8);
    words[i / kInWord] = i % kInWord == 0 ? moved : words[i / kInWord] | moved;
  }

  // The same from a pair of narrow floats.
  KC_HD void set_pair(int i, uint32_t both) {
    if (N == 1 || i % kInWord == 1) {
      words[i / kInWord] = static_cast<Word>(both);
    } else if (i % kInWord == 3) {
      words[i / kInWord] = static_cast<Word>(join_fp8_pairs(words[i / kInWord], both));
    }
  }

  KC_HD static bool is_aligned(const T* first) { return reinterpret_cast<uint64_t>(first) % sizeof(Vector) == 0; }

  KC_HD void load_aligned(const T* first) {
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      const Vector vector = reinterpret_cast<const Vector*>(first)[i];
      memcpy(words + i * (sizeof(Vector) / sizeof(Word)), &vector, sizeof vector);
    }
  }

  KC_HD void store_aligned(T* first) const {
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      Vector vector;
      memcpy(&vector, words + i * (sizeof(Vector) / sizeof(Word)), sizeof vector);
      reinterpret_cast<Vector*>(first)[i] = vector;
    }
  }

  // Only the first `count` elements are touched in memory, which may be none, or more than N for all.
  KC_HD void load(const T* first, int64_t stride, int count) {
    if (N > 1 && stride == 1 && count >= N && is_aligned(first)) return load_aligned(first);
    const auto* from = reinterpret_cast<const Bits*>(first);
    if (N > 1 && stride == 0) {
      const T only = same_bits<T>(count > 0 ? *from : Bits{});
#pragma unroll
      for (int i = 0; i < N; ++i) set(i, only);
      return;
    }
#pragma unroll
    for (int i = 0; i < N; ++i, from += stride) set(i, same_bits<T>(i < count ? *from : Bits{}));
  }

  KC_HD void store(T* first, int64_t stride, int count) const {
    if (N > 1 && stride == 1 && count >= N && is_aligned(first)) return store_aligned(first);
#pragma unroll
    for (int i = 0; i < N; ++i, first += stride) {
      if (i < count) *first = (*this)[i];
    }
  }

  // Along the last axis.
  template <int Rank>
  KC_HD void load(const Strided& tensor, const Place<Rank>& first, int count) {
    load(first.template in<T>(tensor), tensor.strides[kColumnAxis], count);
  }

  template <int Rank>
  KC_HD void store(const Strided& tensor, const Place<Rank>& first, int count) const {
    store(first.template in<T>(tensor), tensor.strides[kColumnAxis], count);
  }

  // The rest is for AlignedAddressing, under which a count is 0 or N.

  KC_HD static bool is_broadcast(const Strided& tensor) {
    return N > 1 && static_cast<uint32_t>(tensor.strides[kColumnAxis]) == 0;
  }

  template <int Rank>
  KC_HD void load_whole(const Strided& tensor, const AlignedPlace<Rank>& first) {
    load_aligned(address(tensor, first));
  }

  // It waits for nothing, so other loads can start before `load_broadcast`, which does.
  template <int Rank>
  KC_HD void load_unless_broadcast(const Strided& tensor, const AlignedPlace<Rank>& first, int count) {
    *this = {};
    if (count > 0 && !is_broadcast(tensor)) load_whole(tensor, first);
  }

  template <int Rank>
  KC_HD void load_broadcast(const Strided& tensor, AlignedPlace<Rank> first, int count) {
    if (count == 0 || !is_broadcast(tensor)) return;
    first.at[Rank - 1] = 0;
    const T only = same_bits<T>(*first.template in<Bits>(tensor));
#pragma unroll
    for (int i = 0; i < N; ++i) set(i, only);
  }

  template <int Rank>
  KC_HD void load(const Strided& tensor, const AlignedPlace<Rank>& first, int count) {
    load_unless_broadcast(tensor, first, count);
    load_broadcast(tensor, first, count);
  }

  template <int Rank>
  KC_HD void store(const Strided& tensor, const AlignedPlace<Rank>& first, int count) const {
    if (count > 0) store_aligned(address(tensor, first));
  }

 private:
  template <int Rank>
  KC_HD static T* address(const Strided& tensor, const AlignedPlace<Rank>& first) {
    return N == 1 ? first.template in<T>(tensor) : first.template in_rows_of<T>(tensor);
  }
};

}  // namespace kernelc::cuda
