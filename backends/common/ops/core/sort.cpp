#include "backends/common/ops/core/sort.hpp"

#include <algorithm>
#include <kernelc/elements.hpp>

#include "numerics/narrow/narrow_float.hpp"

namespace kernelc::backends {
namespace {

// The bits of infinity, or of the largest number if the float type has no infinity.
uint64_t largest_magnitude(kc_element element) {
  switch (element) {
    case KC_ELEMENT_F64:
      return numerics::bits_of(__builtin_inf());
    case KC_ELEMENT_F32:
      return numerics::bits_of(__builtin_inff());
    case KC_ELEMENT_F16:
      return numerics::F16::kLargest + 1;
    case KC_ELEMENT_BF16:
      return numerics::BF16::kLargest + 1;
    case KC_ELEMENT_F8E5M2:
      return numerics::E5M2::kLargest + 1;
    case KC_ELEMENT_F8E4M3FN:
      return numerics::E4M3::kLargest;
    case KC_ELEMENT_F8E8M0FNU:
      return numerics::E8M0::kNan - 1;
    default:
      throw plugin::Failure(KC_PLUGIN_UNSUPPORTED,
                            "it knows no order of " + std::string(element_info(element).name));
  }
}

}  // namespace

numerics::SortOrder sort_order(kc_element element, bool descending) {
  const kc_element_info& info = element_info(element);
  const uint64_t all_bits = ~uint64_t{0} >> (64 - info.bits);
  const uint64_t sign = info.is_signed != 0 ? all_bits / 2 + 1 : 0;
  return {.sign = sign,
          .negates = is_float_element(element) ? sign : 0,
          .largest = is_float_element(element) ? largest_magnitude(element) : all_bits,
          .limit = all_bits,
          .flip = descending ? all_bits : 0};
}

int64_t rows_along(const kc_operand& tensor, int64_t axis) {
  int64_t rows = 1;
  for (int other = 0; other < tensor.rank; ++other) rows *= other == axis ? 1 : tensor.shape[other];
  return rows;
}

bool have_same_rows(const kc_operand& one, const kc_operand& other, int64_t axis) {
  for (int each = 0; each < one.rank; ++each) {
    if (each != axis && one.shape[each] != other.shape[each]) return false;
  }
  return true;
}

SortOp::SortOp(const plugin::Op& op) : Sort(op) {
  const int rank = types.x.rank;
  require(axis < rank, kName, "x has no such axis");
  require(with_values || with_indices, kName, "it has no output");
  require_types(!with_values || (types.values.element == types.x.element && types.values.rank == rank), kName);
  require_types(!with_indices || types.indices.rank == rank, kName);
}

void SortOp::check_shapes(const Launch& launch) const {
  const int64_t length = launch.x.shape[axis];
  require(length <= numerics::kLongestSortedRow, kName, "x has 2^31 elements or more along the axis");
  for (const kc_operand* output : {launch.values, launch.indices}) {
    if (output == nullptr) continue;
    require_shapes(
        have_same_rows(*output, launch.x, axis) && output->shape[axis] == kept(launch) && kept(launch) <= length,
        kName);
  }
}

SortTensors SortOp::bind(const Launch& launch) const {
  const auto strided = [](const kc_operand* tensor) { return tensor != nullptr ? strided_of(*tensor) : Strided{}; };
  const std::array all{strided_of(launch.x), strided(launch.values), strided(launch.indices)};
  Axes::Sizes sizes{};
  std::ranges::copy(shape_of(launch.x), sizes.begin());
  sizes[axis] = 1;
  SortTensors tensors{.rows = share_axes<SortTensors::kTensors>(Shape(sizes).first(launch.x.rank), all),
                      .x = launch.x.data,
                      .values = all[SortTensors::kValues].data,
                      .indices = all[SortTensors::kIndices].data,
                      .length = launch.x.shape[axis],
                      .kept = kept(launch),
                      .order = sort_order(types.x.element, descending),
                      .has_i64_indices = types.indices.element == KC_ELEMENT_I64};
  for (size_t i = 0; i < all.size(); ++i) tensors.steps[i] = all[i].strides[kAxes - launch.x.rank + axis];
  return tensors;
}

}  // namespace kernelc::backends
