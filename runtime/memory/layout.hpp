// Where a strided tensor's elements lie in memory.
#pragma once

#include <kernelc/plugin.h>

#include <functional>
#include <span>

namespace kernelc::runtime {

inline std::span<const int64_t> shape_of(const kc_operand& operand) {
  return {operand.shape, static_cast<size_t>(operand.rank)};
}

bool is_empty(const kc_operand& operand);

// From the lowest byte of a tensor that is not empty to past its highest, counted from `data`.
struct Extent {
  int64_t begin;
  int64_t end;
};
Extent extent_of(const kc_operand& operand);

// Visits runs of adjacent bytes that together are the tensor's elements. Offsets are counted from `data`.
void for_each_run(const kc_operand& operand, const std::function<void(int64_t offset, size_t bytes)>& visit);

// Gives it row-major strides, and returns its size in bytes. Throws if no memory could hold it.
size_t make_row_major(kc_operand& operand);

// Whether every element's offset in bytes is small enough to compute with.
bool has_sane_strides(const kc_operand& operand);

// Whether each index names the same element in both.
bool is_same_tensor(const kc_operand& a, const kc_operand& b);

// Whether some byte belongs to both. Blocks of one matrix interleave without overlapping, and are told apart.
// Strides too tangled to decide quickly count as overlapping.
bool overlaps(const kc_operand& a, const kc_operand& b);

// Whether two indices may name one element.
bool overlaps_itself(const kc_operand& operand);

}  // namespace kernelc::runtime
