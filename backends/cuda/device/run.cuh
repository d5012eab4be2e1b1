// A few neighbouring elements of a tensor in one thread's registers, moved by the widest instructions that fit.
#pragma once

#include "backends/common/fusion/expr_arguments.hpp"
#include "backends/cuda/device/ptx/narrow.cuh"

namespace kernelc::cuda {

using backends::kColumnAxis;
using backends::kRowAxis;
using backends::Place;
using backends::Strided;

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

  // Elements must be set in order, from the first.
  KC_HD void set(int i, T value) {
    const Word moved = static_cast<Word>(same_bits<Bits>(value)) << (i % kInWord * sizeof(T) * 8);
    words[i / kInWord] = i % kInWord == 0 ? moved : words[i / kInWord] | moved;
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
};

}  // namespace kernelc::cuda
