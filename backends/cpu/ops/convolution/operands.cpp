#include "backends/cpu/ops/convolution/operands.hpp"

#include <utility>

namespace kernelc::cpu {

// ---- TapTable ----

template <class Real>
TapTable<Real>::TapTable(const WindowKernels<Real>& kernels, const kc_operand& x, const Terms& terms,
                         const Pixels& pixels, const Memory& memory, const Form& form)
    : x_(x),
      terms_(terms),
      pixels_(pixels),
      memory_(memory),
      form_(form),
      gather_(kernels.gather(x.element)),
      bytes_(backends::bytes_of(x.element)),
      term_stride_(x.strides[terms.run_axis()] *
                   (terms.run_axis() == kWidthAxis ? terms.window()[2].dilation : 1)) {}

template <class Real>
void TapTable<Real>::select(const TermBlock& block, int64_t first_channel) {
  block_ = block;
  first_channel_ = first_channel + block.first_term;
  is_in_place_ = bytes_ == sizeof(Real) && (term_stride_ == 1 || block.terms == 1) && form_.repeats == 1 &&
                 block.terms % form_.unit == 0;
  for (int64_t i = 0; i < block.runs; ++i) {
    const Terms::Start start = terms_.start(block, i);
    Run& run = runs_[i];
    run.offset = (first_channel + start[3]) / form_.repeats * x_.strides[kChannelAxis];
    for (int axis = 0; axis < 3; ++axis) {
      run.shift[axis] = start[axis] * terms_.window()[axis].dilation;
      run.offset += run.shift[axis] * x_.strides[axis + 1];
    }
  }
  for (; padded_ < round_up(block.terms, form_.unit); ++padded_) memory_.padding[padded_] = form_.padding;
}

template <class Real>
template <class Visit>
void TapTable<Real>::each_corner(Stretch pixels, const Visit& visit) const {
  const Window& window = terms_.window();
  // The last coordinate at which a window along the axis lies within x.
  const auto last_start = [&](int axis) {
    return x_.shape[axis + 1] - 1 - (window[axis].taps - 1) * window[axis].dilation;
  };
  const int64_t last = last_start(2);
  const int64_t stride = window[2].stride;
  const int64_t step = stride * x_.strides[kWidthAxis];
  Pixels::Coordinates pixel = pixels_.at(pixels.first);
  for (int64_t left = pixels.count; left > 0; pixels_.advance(pixel)) {
    Corner corner{{}, pixel[0] * x_.strides[0]};
    bool is_within = true;
    for (int axis = 0; axis < 3; ++axis) {
      corner.at[axis] = window[axis].source(pixel[axis + 1], 0);
      corner.offset += corner.at[axis] * x_.strides[axis + 1];
      is_within &= axis == 2 || (corner.at[axis] >= 0 && corner.at[axis] <= last_start(axis));
    }
    const int64_t count = lesser(left, pixels_.sizes[kWidthAxis] - pixel[kWidthAxis]);
    for (int64_t i = 0; i < count; ++i, corner.at[2] += stride, corner.offset += step)
      visit(corner, is_within && corner.at[2] >= 0 && corner.at[2] <= last);
    pixel[kWidthAxis] += count - 1;
    left -= count;
  }
}

template <class Real>
const Real* TapTable<Real>::find(const Corner& corner, const Run& run, Real*& copies) const {
  if (!is_inside(corner, 0, run.shift[0]) || !is_inside(corner, 1, run.shift[1])) return memory_.padding;
  // The terms that lie within x.
  int64_t first = 0;
  int64_t end = block_.terms;
  if (terms_.run_axis() == kWidthAxis) {
    const int64_t dilation = terms_.window()[2].dilation;
    while (first < end && !is_inside(corner, 2, run.shift[2] + first * dilation)) ++first;
    while (first < end && !is_inside(corner, 2, run.shift[2] + (end - 1) * dilation)) --end;
  } else if (!is_inside(corner, 2, run.shift[2])) {
    end = 0;
  }
  if (first == end) return memory_.padding;

  const char* from =
      static_cast<const char*>(x_.data) + (corner.offset + run.offset + first * term_stride_) * bytes_;
  if (is_in_place_ && end - first == block_.terms) return reinterpret_cast<const Real*>(from);
  Real* copy = copies;
  copies += round_up(block_.terms, kLineFloats);
  std::fill(copy, copy + first, form_.padding);
  std::fill(copy + end, copy + round_up(block_.terms, form_.unit), form_.padding);
  if (form_.repeats == 1) {
    gather_(copy + first, from, term_stride_, end - first);
    return copy;
  }
  // From the last term back, so that no channel is overwritten before it has been repeated.
  const int64_t skipped = first_channel_ % form_.repeats;
  int64_t channel = (skipped + end - 1) / form_.repeats;
  gather_(copy, from, term_stride_, channel + 1);
  for (int64_t term = end - 1; term > 0; --term) {
    if (skipped + term < channel * form_.repeats) --channel;
    copy[term] = copy[channel];
  }
  return copy;
}

template <class Real>
const Real* const* TapTable<Real>::of(Stretch pixels) {
  Real* copies = memory_.copies;
  const Real** column = memory_.table;
  const std::span runs(runs_.data(), block_.runs);
  each_corner(pixels, [&](const Corner& corner, bool is_within) {
    const Real** entry = column++;
    if (is_in_place_ && is_within) {
      const Real* first = static_cast<const Real*>(x_.data) + corner.offset;
      for (const Run& run : runs) *std::exchange(entry, entry + kMostPixels) = first + run.offset;
    } else {
      for (const Run& run : runs) *std::exchange(entry, entry + kMostPixels) = find(corner, run, copies);
    }
  });
  return memory_.table;
}

template <class Real>
void TapTable<Real>::foresee(Stretch pixels, Lookahead& ahead) const {
  if (pixels.count <= 0 || term_stride_ != 1 || terms_.run_axis() != kChannelAxis) return;
  const char* run = static_cast<const char*>(x_.data) + runs_[block_.runs - 1].offset * bytes_;
  each_corner(pixels, [&](const Corner& corner, bool is_within) {
    if (is_within) ahead.add(run + corner.offset * bytes_, block_.terms * bytes_);
  });
}

// ---- FilterPacker ----

template <class Real>
template <class Visit>
void FilterPacker<Real>::each_piece(Stretch filters, const TermBlock& block, const Visit& visit) const {
  if (block.runs == 0 || block.terms == 0) return;
  const int64_t term_stride = w_.strides[terms_.run_axis()];
  std::array<int64_t, Terms::kMostRuns> offsets{};
  bool are_interleaved = block.terms == 1 || term_stride == block.runs;
  bool are_consecutive = block.terms == 1 || term_stride == 1;
  for (int64_t run = 0; run < block.runs; ++run) {
    const Terms::Start start = terms_.start(block, run);
    for (int axis = 0; axis < 4; ++axis) offsets[run] += start[axis] * w_.strides[axis + 1];
    are_interleaved &= offsets[run] == offsets[0] + run;
    are_consecutive &= offsets[run] == offsets[0] + run * block.terms;
  }
  const auto piece = [&](int64_t run, int64_t terms, int64_t stride, int64_t runs) {
    const char* data = static_cast<const char*>(w_.data) + (filters.first * w_.strides[0] + offsets[run]) * bytes_;
    return FilterPiece{data, w_.element, filters.count, w_.strides[0], terms, stride, runs, block.terms};
  };
  // PyTorch's own layout is interleaved: it has all taps of a channel together.
  if (are_consecutive || are_interleaved)
    return visit(piece(0, block.runs * block.terms, 1, are_consecutive ? 1 : block.runs), 0);
  for (int64_t run = 0; run < block.runs; ++run) visit(piece(run, block.terms, term_stride, 1), run * block.terms);
}

template <class Real>
int64_t FilterPacker<Real>::pack(Stretch filters, const TermBlock& block, Real* panels) const {
  const int64_t panel_stride = block.runs * block.terms * kernels_.panel_columns;
  each_piece(filters, block, [&](const FilterPiece& piece, int64_t term) {
    kernels_.pack(piece, panels + term * kernels_.panel_columns, panel_stride);
  });
  return panel_stride;
}

template <class Real>
void FilterPacker<Real>::foresee(Stretch filters, const TermBlock& block, Lookahead& ahead) const {
  each_piece(filters, block, [&](const FilterPiece& piece, int64_t /*term*/) {
    for (int64_t filter = 0; piece.term_stride == 1 && filter < piece.filters; ++filter)
      ahead.add(static_cast<const char*>(piece.data) + filter * piece.filter_stride * bytes_, piece.terms * bytes_);
  });
}

template class TapTable<float>;
template class TapTable<double>;
template class FilterPacker<float>;
template class FilterPacker<double>;

}  // namespace kernelc::cpu
