// Reorders and merges the axes that some tensors share, so that a loop over the last axis runs along memory.
#pragma once

#include "backends/common/fusion/expr_slots.hpp"

namespace kernelc::backends {

// It refers to the tensors that are added, and `simplify` rewrites their strides.
class Axes {
 public:
  using Sizes = std::array<int64_t, kAxes>;

  explicit Axes(Shape shape);

  // The first that is added decides the order. If that is a fused expression that stores nothing and computes
  // coordinates, the axes keep their order, which is right for row-major tensors.
  void add(Strided& tensor);
  void add(ExprArguments& arguments, const ExprSlots& slots);
  // For a tensor of which too little is moved for its layout to matter.
  void add_minor(Strided& tensor) { tensors_.push_back(&tensor); }
  // Along each axis, a block of places shares one of its entries. Afterwards no block is 0.
  void add_blocked(Strided& scales, Shape block);

  // The last `pinned` axes stay as they are. Axes of size 1 come first.
  void simplify(int pinned = 0);

  const Sizes& sizes() const { return sizes_; }
  const Sizes& blocks() const { return blocks_; }
  int64_t rows() const { return sizes_[kRowAxis]; }
  int64_t columns() const { return sizes_[kColumnAxis]; }
  // How many there are of rows by columns.
  int64_t planes() const;
  // Whether a tensor is contiguous down the rows and not along them. `simplify` picks the row axis to make it so.
  bool is_crossed() const { return is_crossed_along(kRowAxis); }
  // The least stride along the axis that is not a broadcast's, or INT64_MAX if there is none.
  int64_t closest_step(int axis) const;

 private:
  bool is_crossed_along(int axis) const;
  bool can_merge(int outer, int inner) const;
  void swap(int a, int b);
  void sort(int end);

  Sizes sizes_{};
  Sizes blocks_{};
  bool keeps_order_ = false;
  std::vector<Strided*> tensors_;
  std::vector<const Strided*> moved_;
};

}  // namespace kernelc::backends
