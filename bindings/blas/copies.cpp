#include "bindings/blas/copies.hpp"

#include <algorithm>
#include <cstring>
#include <memory>

namespace kernelc::blas {
namespace {

// A host's matrix without the gaps that its leading dimension or its increment leaves.
class Packed {
 public:
  Packed(const Matrix& matrix, int width)
      : by_rows_(matrix.rows == 1 || (matrix.columns > 1 && matrix.column_stride == width)),
        runs_(by_rows_ ? matrix : matrix.transposed()),
        width_(width),
        length_(runs_.columns * width) {}

  int64_t doubles() const { return runs_.rows * length_; }
  // Whether its memory is all its own, and is already as it would be packed.
  bool is_dense() const {
    return runs_.is_empty() || ((runs_.rows == 1 || runs_.row_stride == length_) && has_contiguous_runs());
  }
  Matrix at(double* memory) const {
    Matrix packed = runs_;
    packed.data = memory;
    packed.row_stride = length_;
    packed.column_stride = width_;
    return by_rows_ ? packed : packed.transposed();
  }

  void pack(double* to) const {
    for (int64_t run = 0; run < runs_.rows; ++run)
      copy(runs_.at(run, 0), runs_.column_stride, runs_.columns, to + run * length_, width_);
  }
  // It writes only the matrix's own part.
  void unpack(const double* from) const {
    for (int64_t run = 0; run < runs_.rows; ++run) {
      const int64_t first = runs_.part == Part::kUpper ? run : 0;
      const int64_t end = runs_.part == Part::kLower ? run + 1 : runs_.columns;
      copy(from + run * length_ + first * width_, width_, end - first, runs_.at(run, first), runs_.column_stride);
    }
  }

 private:
  bool has_contiguous_runs() const { return runs_.columns == 1 || runs_.column_stride == width_; }

  void copy(const double* from, int64_t from_stride, int64_t entries, double* to, int64_t to_stride) const {
    if (has_contiguous_runs()) {
      std::copy_n(from, entries * width_, to);
    } else {
      for (int64_t entry = 0; entry < entries; ++entry)
        std::copy_n(from + entry * from_stride, width_, to + entry * to_stride);
    }
  }

  bool by_rows_;
  Matrix runs_;
  int width_;
  int64_t length_;
};

bool runs_forward(const Matrix& matrix) {
  return matrix.is_empty() || (matrix.row_stride > 0 && matrix.column_stride > 0);
}

// LAPACK keeps other matrices in the unused triangle of an operand, so even legal calls have operands that overlap.
bool may_overlap(const Matrix& x, const Matrix& y) {
  const auto last = [](const Matrix& matrix) { return matrix.at(matrix.rows - 1, matrix.columns - 1); };
  return !x.is_empty() && !y.is_empty() && x.data <= last(y) && y.data <= last(x);
}

}  // namespace

Copies::Copies(const Device& device, const Call& on_host)
    : device_(device), on_host_(on_host), shares_memory_(device.location().device_type == kDLCPU) {
  const auto& [a, b, c] = std::tie(on_host.a, on_host.b, on_host.c);
  const auto layout = [](const Matrix& x) {
    return std::tuple(x.data, x.rows, x.columns, x.row_stride, x.column_stride);
  };
  b_is_transposed_a_ = layout(b) == layout(a.transposed());
  const auto place = [&](const Matrix& matrix, bool may_stay) {
    return shares_memory_ && may_stay && runs_forward(matrix) ? kInPlace
                                                              : reserve(Packed(matrix, on_host.width).doubles());
  };
  if (!b_is_transposed_a_) b_ = place(b, true);
  a_ = place(a, !on_host.factors);
  c_ = place(c, !on_host.reads_its_output() && c.part == Part::kAll && !may_overlap(c, a) && !may_overlap(c, b));
  if (on_host.kind == Kind::kLu || on_host.factors) integers_ = reserve(on_host.pivot_count() / 2 + 1);
}

int64_t Copies::reserve(int64_t doubles) {
  constexpr int64_t kAlignment = 32;
  return std::exchange(doubles_, doubles_ + (doubles + kAlignment - 1) / kAlignment * kAlignment);
}

Call Copies::upload(double* memory) const {
  Call on_device = on_host_;
  const auto move = [&](Matrix& matrix, int64_t offset, bool is_read) {
    if (offset == kInPlace) return;
    const Packed packed(matrix, on_host_.width);
    const double* const given = matrix.data;
    const size_t bytes = packed.doubles() * sizeof(double);
    matrix = packed.at(memory + offset);
    if (!is_read || bytes == 0) return;
    if (shares_memory_) return packed.pack(matrix.data);
    if (packed.is_dense()) return device_.upload(matrix.data, given, bytes);
    const auto staged = std::make_unique_for_overwrite<double[]>(packed.doubles());
    packed.pack(staged.get());
    device_.upload(matrix.data, staged.get(), bytes);
  };
  move(on_device.a, a_, true);
  move(on_device.b, b_, true);
  move(on_device.c, c_, on_host_.reads_its_output());
  if (b_is_transposed_a_) {
    on_device.b = on_device.a.transposed();
    static_cast<Structure&>(on_device.b) = on_host_.b;
  }
  if (integers_ == kInPlace) return on_device;
  auto* const integers = reinterpret_cast<int32_t*>(memory + integers_);
  on_device.status = {integers};
  on_device.pivots = {integers + 1};
  if (!on_host_.factors) {
    std::vector<int32_t> pivots(on_host_.pivot_count());
    for (int64_t row = 0; row < std::ssize(pivots); ++row)
      pivots[row] = static_cast<int32_t>(on_host_.pivots[row] - 1);
    device_.upload(on_device.pivots.data, pivots.data(), pivots.size() * sizeof(int32_t));
  }
  return on_device;
}

void Copies::download(const double* memory) const {
  device_.synchronize();
  if (c_ == kInPlace) return;
  const Packed a(on_host_.a, on_host_.width);
  const Packed c(on_host_.c, on_host_.width);
  if (!on_host_.reads_its_output() && on_host_.c.part == Part::kAll && c.is_dense())
    return device_.download(on_host_.c.data, memory + c_, c.doubles() * sizeof(double));

  const int64_t first = on_host_.factors ? a_ : c_;
  std::unique_ptr<double[]> staged;
  if (!shares_memory_) {
    staged = std::make_unique_for_overwrite<double[]>(doubles_ - first);
    device_.download(staged.get(), memory + first, (doubles_ - first) * sizeof(double));
  }
  const auto output = [&](int64_t offset) { return staged ? staged.get() + (offset - first) : memory + offset; };
  if (on_host_.factors) {
    const auto integer = [&](int64_t index) {
      int32_t value = 0;
      std::memcpy(&value, reinterpret_cast<const char*>(output(integers_)) + index * sizeof value, sizeof value);
      return value;
    };
    a.unpack(output(a_));
    for (int64_t row = 0; row < on_host_.pivot_count(); ++row)
      on_host_.pivots.set(row, integer(1 + row) + int64_t{1});
    on_host_.status.set(0, integer(0));
    if (integer(0) != 0) return;
  }
  c.unpack(output(c_));
}

}  // namespace kernelc::blas
