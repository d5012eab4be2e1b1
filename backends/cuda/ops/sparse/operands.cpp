#include "backends/cuda/ops/sparse/operands.hpp"

#include <fmt/format.h>

#include <bit>

#include "backends/cuda/host/expr_source.hpp"

namespace kernelc::cuda::sparse {
namespace {

using backends::bytes_of;

// The tensor-core kernel stores this many partial sums at once.
constexpr int kPartialPadding = 8;

bool has_vectors(const kc_operand& x, int width) {
  const int64_t elements = std::min(width, kVectorBytes / bytes_of(x.element));
  const auto steps_by_vectors = [&](int axis) { return x.shape[axis] <= 1 || x.strides[axis] % elements == 0; };
  return x.strides[2] == 1 && x.shape[2] % width == 0 && steps_by_vectors(0) && steps_by_vectors(1) &&
         reinterpret_cast<uintptr_t>(x.data) % (elements * bytes_of(x.element)) == 0;
}

}  // namespace

Features features_of(const kc_operand& operand) {
  const bool has_features = operand.rank == 3;
  const int64_t size = has_features ? operand.shape[2] : 1;
  backends::require(size_product({operand.shape[1], std::max<int64_t>(size, 1)}) < 1U << 30, "a sparse op",
                    "on a GPU, the heads of a row must have fewer than 2^30 features in all");
  return {operand.data, operand.strides[0], operand.strides[1], has_features ? operand.strides[2] : 0,
          static_cast<int32_t>(size)};
}

Partials::Partials(void* scratch, int64_t entries, int64_t heads, kc_element element, int64_t size, size_t start)
    : scratch_(static_cast<char*>(scratch)),
      heads_(heads),
      padded_size_(round_up(size, kPartialPadding)),
      norms_start_(start) {
  const int64_t rows = most_partial_rows(entries);
  const int bytes = bytes_of(backends::sum_type_of(element));
  sums_start_ = start + round_up(size_product({rows, heads_, 2, bytes}), kSectionBytes);
  end_ = sums_start_ + size_product({rows, heads_, padded_size_, bytes});
}

Features Partials::norms() const { return {scratch_ + norms_start_, 2 * heads_, 2, 1, 2}; }

SumTargets Partials::targets(const kc_operand& out, const kc_operand* lse) const {
  const Features result = features_of(out);
  const Features sums{scratch_ + sums_start_, heads_ * padded_size_, padded_size_, 1, result.size};
  return {result, optional_features_of(lse), sums, norms(), static_cast<int32_t>(out.shape[0])};
}

std::string types_source(kc_element element, kc_element out, std::string_view members) {
  return fmt::format(R"(struct ScalarLoads {{
  using Element = {};
  using Out = {};
  static constexpr int kWidth = 1;
{}}};
struct VectorLoads : ScalarLoads {{
  static constexpr int kWidth = {};
}};
)",
                     device_type(element), device_type(out), members, kVectorBytes / bytes_of(element));
}

std::vector<Kernel> kernels_of(std::string_view main, std::initializer_list<std::string_view> helpers) {
  std::vector<Kernel> kernels{{main, "VectorLoads", kThreads}, {main, "ScalarLoads", kThreads}};
  for (const std::string_view helper : helpers) kernels.emplace_back(helper, "ScalarLoads", kThreads);
  return kernels;
}

Sharing::Sharing(const kc_operand& format, std::initializer_list<const kc_operand*> tensors, int64_t size) {
  const int wide = kVectorBytes / bytes_of((*tensors.begin())->element);
  access = std::ranges::all_of(tensors, [&](const kc_operand* x) { return has_vectors(*x, wide); }) ? kVectorLoads
                                                                                                    : kScalarLoads;
  const int width = access == kVectorLoads ? wide : 1;
  const int lane_elements = lane_vectors(width) * width;
  int64_t longest = 0;
  for (const kc_operand* x : tensors) longest = std::max(longest, x->shape[2]);
  const unsigned lanes =
      std::bit_ceil<unsigned>(std::clamp<int64_t>(divide_up(longest, lane_elements), kBatchEntries, kWarpThreads));
  work = {.format = data_of<const Header>(format),
          .heads = static_cast<int32_t>((*tensors.begin())->shape[1]),
          .chunks = std::max<int32_t>(divide_up(size, int64_t{lanes} * lane_elements), 1),
          .lane_bits = std::countr_zero(lanes)};
}

int64_t blocks_for(const Work& work, int64_t lines, int64_t entries) {
  // Few patterns take all the pieces that they may, and a grid strides over what it lacks blocks for.
  const int64_t pieces = lines == 0 ? 0 : lines + most_hubs(entries);
  return divide_up(size_product({pieces, work.heads, work.chunks}), kThreads >> work.lane_bits);
}

void merge_hubs(Queue& queue, size_t kernel, const Pattern& pattern, MergeSumsArguments job) {
  job.work.chunks = std::max<int32_t>(divide_up(job.targets.out.size, kMergeFeatures), 1);
  queue.start_persistent(kernel, size_product({most_hubs(pattern.entries), job.work.heads, job.work.chunks}), job);
}

}  // namespace kernelc::cuda::sparse
