// Which elements each result of a stencil or a reduction takes, for both kinds of reference.
#pragma once

#include <bit>
#include <numeric>

#include "tools/kernelc/check/source.hpp"

namespace kernelc::check {

class StencilTerms {
 public:
  StencilTerms(const SourceOp& op, formats::Shape shape)
      : shape_(std::move(shape)),
        offsets_(op.attribute("offsets", SourceOp::Numbers{})),
        weights_(op.attribute("weights", SourceOp::Numbers{})),
        boundary_(op.attribute<std::string>("boundary", "zero")) {}

  // Calls add(weight, element) for those inside the grid. If the point is only copied, it gives false instead.
  template <class Add>
  bool for_each(int64_t point, const Add& add) const {
    for (size_t tap = 0; tap < weights_.size() && boundary_ == "keep"; ++tap) {
      if (neighbour(point, tap) < 0) return false;
    }
    for (size_t tap = 0; tap < weights_.size(); ++tap) {
      if (const int64_t at = neighbour(point, tap); at >= 0)
        add(std::bit_cast<double>(static_cast<int64_t>(weights_[tap])), at);
    }
    return true;
  }

 private:
  // -1 outside the grid.
  int64_t neighbour(int64_t point, size_t tap) const {
    int64_t found = 0;
    int64_t stride = 1;
    for (size_t axis = shape_.size(); axis-- > 0; stride *= shape_[axis]) {
      const int64_t size = shape_[axis];
      const int64_t at = point / stride % size + static_cast<int64_t>(offsets_[tap * shape_.size() + axis]);
      if ((at < 0 || at >= size) && boundary_ != "periodic") return -1;
      found += (at % size + size) % size * stride;
    }
    return found;
  }

  formats::Shape shape_;
  SourceOp::Numbers offsets_;
  SourceOp::Numbers weights_;  // the bits of doubles
  std::string boundary_;
};

// Without `axes`, as on a kc.dot, all are reduced.
class ReducedTerms {
 public:
  ReducedTerms(const SourceOp& op, const formats::Shape& shape) {
    const auto axes = op.attribute("axes", SourceOp::Numbers{});
    int64_t stride = 1;
    for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
      const bool is_reduced = !op.attributes.contains("axes") || std::ranges::count(axes, axis) > 0;
      (is_reduced ? reduced_ : kept_).emplace_back(shape[axis], stride);
      if (is_reduced) count_ *= shape[axis];
      if (!is_reduced) result_shape.insert(result_shape.begin(), shape[axis]);
    }
  }

  template <class Add>
  void for_each(int64_t result, const Add& add) const {
    const int64_t first = place(result, kept_);
    for (int64_t term = 0; term < count_; ++term) add(first + place(term, reduced_));
  }

  formats::Shape result_shape;

 private:
  // Sizes and strides, the fastest first.
  using Axes = std::vector<std::pair<int64_t, int64_t>>;

  static int64_t place(int64_t number, const Axes& axes) {
    int64_t at = 0;
    for (const auto& [size, stride] : axes) {
      at += number % size * stride;
      number /= size;
    }
    return at;
  }

  Axes kept_;
  Axes reduced_;
  int64_t count_ = 1;
};

}  // namespace kernelc::check
