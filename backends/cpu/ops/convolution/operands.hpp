// How the kernels reach x and w, whatever their types and strides.
#pragma once

#include "backends/cpu/mainloop/gemm_operand.hpp"
#include "backends/cpu/ops/convolution/kernels.hpp"
#include "backends/cpu/ops/convolution/pixels.hpp"
#include "backends/cpu/ops/convolution/terms.hpp"

namespace kernelc::cpu {

template <class T>
T* take(FloatArena& arena, int64_t count) {
  return reinterpret_cast<T*>(arena.take(divide_up(count * static_cast<int64_t>(sizeof(T)), sizeof(float))));
}

// Points at each run of each of a few pixels. That is x itself wherever the run is contiguous and has the type of
// the sums, a shared run of padding outside x, and otherwise a copy in scratch.
template <class Real>
class TapTable {
 public:
  static constexpr int64_t kMostPixels = kRowUnit;

  struct Memory {
    // For blocks of so many terms in all.
    Memory(FloatArena& arena, int64_t terms)
        : table(take<const Real*>(arena, Terms::kMostRuns * kMostPixels)),
          padding(take<Real>(arena, round_up(terms, kLineFloats))),
          copies(take<Real>(arena, kMostPixels * (terms + Terms::kMostRuns * kLineFloats))) {}

    const Real** table;
    Real* padding;
    Real* copies;
  };

  struct Form {
    Real padding = 0;
    int64_t unit = 1;     // the kernel reads runs in multiples of this, which divides kLineFloats
    int64_t repeats = 1;  // so many consecutive channels of a run are one channel of x
  };

  TapTable(const WindowKernels<Real>& kernels, const kc_operand& x, const Terms& terms, const Pixels& pixels,
           const Memory& memory, const Form& form = {});

  // Chooses the terms of later calls. Their channels count from `first_channel`.
  void select(const TermBlock& block, int64_t first_channel);
  // [run][kMostPixels], valid until the next call.
  const Real* const* of(Stretch pixels);
  // Adds the last run of each pixel, which earlier pixels are the least likely to have read.
  void foresee(Stretch pixels, Lookahead& ahead) const;

 private:
  struct Run {
    std::array<int64_t, 3> shift;  // from the window's first tap
    int64_t offset;
  };

  struct Corner {
    std::array<int64_t, 3> at;  // of the window's first tap, in x
    int64_t offset;
  };

  // Calls visit(corner, whether the whole window lies within x) for each.
  template <class Visit>
  void each_corner(Stretch pixels, const Visit& visit) const;
  bool is_inside(const Corner& corner, int axis, int64_t shift) const {
    return static_cast<uint64_t>(corner.at[axis] + shift) < static_cast<uint64_t>(x_.shape[axis + 1]);
  }
  const Real* find(const Corner& corner, const Run& run, Real*& copies) const;

  const kc_operand& x_;
  const Terms& terms_;
  const Pixels& pixels_;
  Memory memory_;
  Form form_;
  typename WindowKernels<Real>::Gather gather_;
  int64_t bytes_;
  int64_t term_stride_;

  TermBlock block_{};
  int64_t first_channel_ = 0;
  int64_t padded_ = 0;  // how much of the padding has been filled
  bool is_in_place_ = false;
  std::array<Run, Terms::kMostRuns> runs_{};
};

// Packs blocks of w into the panels of an IndirectProduct.
template <class Real>
class FilterPacker {
 public:
  FilterPacker(const WindowKernels<Real>& kernels, const kc_operand& w, const Terms& terms)
      : kernels_(kernels), w_(w), terms_(terms), bytes_(backends::bytes_of(w.element)) {}

  // Returns the stride between the panels.
  int64_t pack(Stretch filters, const TermBlock& block, Real* panels) const;
  // Adds what `pack` will read.
  void foresee(Stretch filters, const TermBlock& block, Lookahead& ahead) const;

 private:
  // Calls visit(piece, its first term in the panels).
  template <class Visit>
  void each_piece(Stretch filters, const TermBlock& block, const Visit& visit) const;

  const WindowKernels<Real>& kernels_;
  const kc_operand& w_;
  const Terms& terms_;
  int64_t bytes_;
};

}  // namespace kernelc::cpu
