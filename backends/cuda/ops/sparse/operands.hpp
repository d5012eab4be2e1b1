// What the sparse ops share on the host: sizes, views, and how work is shared among lanes.
#pragma once

#include <algorithm>

#include "backends/common/method.hpp"
#include "backends/cuda/host/operands.hpp"
#include "backends/cuda/ops/sparse/arguments.hpp"

namespace kernelc::cuda::sparse {

// The shape of a pattern or of its format.
struct Pattern {
  explicit Pattern(const kc_operand& x) : rows(x.shape[0]), columns(x.shape[1]), entries(x.shape[2]) {}

  int64_t windows() const { return divide_up(rows, kWindowRows); }
  int64_t tile_rows() const { return divide_up(rows, kDenseRows); }
  // Shorter rows seldom fill any, and most graphs are thereby spared the launches that would find that out.
  bool may_have_dense_tiles() const {
    return rows > 0 && columns > 0 && entries >= std::max<int64_t>(rows * kDenseColumns / 2, kLeastDenseEntries);
  }

  int64_t rows;
  int64_t columns;
  int64_t entries;
};

// A hub has two pieces at least.
inline int64_t most_hubs(int64_t entries) { return most_partial_rows(entries) / 2; }

// Lays arrays out one after another.
class Sections {
 public:
  template <class T>
  Section<T> add(int64_t count) {
    const Section<T> section{static_cast<uint32_t>(units_)};
    units_ += divide_up(size_product({count, sizeof(T)}), kSectionBytes);
    return section;
  }

  size_t bytes() const { return size_product({units_, kSectionBytes}); }

 private:
  int64_t units_ = 0;
};

// Of a tensor of rank 2 or 3.
Features features_of(const kc_operand& operand);
inline Features optional_features_of(const kc_operand* operand) {
  return operand != nullptr ? features_of(*operand) : Features{};
}

// The scratch in which the pieces of hubs leave their results.
class Partials {
 public:
  // `element` is that of the inputs, and `size` is the features of a result. `start` and `end` count bytes from the
  // start of the scratch.
  template <class Launch>
  Partials(const Launch& launch, kc_element element, int64_t size, size_t start = 0)
      : Partials(launch.scratch, launch.sizes.entries, launch.sizes.heads, element, size, start) {}

  size_t end() const { return end_; }
  Features norms() const;
  SumTargets targets(const kc_operand& out, const kc_operand* lse = nullptr) const;

 private:
  Partials(void* scratch, int64_t entries, int64_t heads, kc_element element, int64_t size, size_t start);

  char* scratch_;
  int64_t heads_;
  int64_t padded_size_;
  size_t norms_start_;
  size_t sums_start_;
  size_t end_;
};

// A unit's first two kernels are one template, for rows that can be read 16 bytes at a time, and for any others.
enum Access { kVectorLoads, kScalarLoads, kAfterAccesses };

// The source of their two arguments, `VectorLoads` and `ScalarLoads`. `members` is what the op adds to both.
std::string types_source(kc_element element, kc_element out, std::string_view members = {});
// Those two, then these helpers.
std::vector<Kernel> kernels_of(std::string_view main, std::initializer_list<std::string_view> helpers = {});

// How the lanes of a launch share its rows of features.
struct Sharing {
  // `tensors` are all that are read or written by vector, the first an input. `size` is the features of a result.
  Sharing(const kc_operand& format, std::initializer_list<const kc_operand*> tensors, int64_t size);

  Access access;
  Work work;
};

// Enough for a group to each task, whatever the pattern is.
int64_t blocks_for(const Work& work, int64_t lines, int64_t entries);

// Starts merge_hubs, after a kernel that did this work.
void merge_hubs(Queue& queue, size_t kernel, const Pattern& pattern, MergeSumsArguments job);

}  // namespace kernelc::cuda::sparse
