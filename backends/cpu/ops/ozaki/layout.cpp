// The sizes of the opaque operands, and the lanes of a row's scale.
#include "backends/cpu/ops/ozaki/layout.hpp"

namespace kernelc::cpu {
namespace {

double power_of_two(int exponent) { return numerics::double_from(static_cast<uint64_t>(exponent + 1023) << 52); }

int64_t padded_entries(const Shape& shape, int64_t row_unit, int64_t column_unit) {
  return shape.batches * round_up(shape.rows, row_unit) * round_up(shape.columns, column_unit);
}

}  // namespace

void set_power_of_two(const Factors& factors, int64_t row, int exponent) {
  factors.first[row] = power_of_two(exponent / 2);
  factors.second[row] = power_of_two(exponent - exponent / 2);
}

Scales::Scales(const kc_operand& operand) : rows_(operand.shape[1]) {
  const int64_t count = count_of(operand);
  const auto field = [&](int index) { return static_cast<double*>(operand.data) + index * count; };
  const auto integers = [&](int index) { return static_cast<int64_t*>(operand.data) + index * count; };
  lanes_ = {{field(0), field(1)}, {field(2), field(3)}, field(4), field(5), integers(6), integers(7)};
  plain_ = reinterpret_cast<numerics::RowScale*>(field(ScaleLanes::kFields));
}

void Scales::set(int64_t row, const numerics::RowScale& scale) const {
  plain_[row] = scale;
  set_power_of_two(lanes_.scale, row, scale.shift);
  set_power_of_two(lanes_.magnitude, row, scale.magnitude_shift);
  if ((scale.flags & numerics::RowScale::kUnusable) != 0) lanes_.scale.first[row] = lanes_.magnitude.first[row] = 0;
  lanes_.half_sum[row] = 0.5 * scale.sum;
  lanes_.guard_unit[row] = power_of_two(scale.shift - scale.magnitude_shift);
  lanes_.shift[row] = scale.shift;
  lanes_.flags[row] = scale.flags;
}

Planes::Planes(void* data, int moduli_planes, int parts, int64_t words)
    : data_(static_cast<Word*>(data)), magnitude_plane_(moduli_planes), parts_(parts) {
  // An odd number of cache lines, so that the same place in each plane falls in a different set.
  constexpr int64_t kLineWords = kLineBytes / kWordBytes;
  plane_words_ = (divide_up(words, kLineWords) | 1) * kLineWords;
}

Digits::Digits(const kc_operand& operand, const DigitKernels& kernels, const numerics::Scheme& scheme, int side)
    : Digits(operand, numerics::products_before(scheme, scheme.count), numerics::parts_of(scheme),
             side == 0 ? kernels.tile_rows : kernels.digit_columns) {}

Digits::Digits(const kc_operand& operand, int planes, int parts, int64_t height)
    : Planes(operand.data, planes, parts, padded_entries(Shape(operand), height, kTermUnit) / kWordBytes),
      height_(height),
      rows_(round_up(operand.shape[1], height)),
      row_words_(round_up(operand.shape[2], kTermUnit) / kWordBytes) {}

int residue_planes_before(const numerics::Scheme& scheme, int count) {
  int planes = 0;
  for (int i = 0; i < count; ++i) planes += needs_high_bytes(scheme.moduli[i]) ? 2 : 1;
  return planes * numerics::parts_of(scheme);
}

Residues::Residues(const kc_operand& operand, const DigitKernels& kernels, const numerics::Scheme& scheme)
    : Planes(operand.data, residue_planes_before(scheme, scheme.count), numerics::parts_of(scheme),
             padded_entries(Shape(operand), kernels.tile_rows, kernels.digit_columns) / kWordBytes),
      tile_rows_(kernels.tile_rows),
      rows_(round_up(operand.shape[1], kernels.tile_rows)),
      columns_(round_up(operand.shape[2], kernels.digit_columns)) {}

}  // namespace kernelc::cpu
