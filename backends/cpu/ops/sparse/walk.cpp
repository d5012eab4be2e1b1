#include "backends/cpu/ops/sparse/walk.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "backends/cpu/core/strided_copy.hpp"
#include "numerics/narrow/narrow_float.hpp"

namespace kernelc::cpu {
namespace {

using backends::bytes_of;

// Sums that must be converted pass through a band of this size.
constexpr int64_t kBandRows = 16;
constexpr int64_t kBandFeatures = 128;

template <class Sum>
constexpr kc_element kElementOf = std::is_same_v<Sum, double> ? KC_ELEMENT_F64 : KC_ELEMENT_F32;

template <class Sum>
const SumKernels<Sum>& kernels_for(const SparseKernels& all, kc_element element) {
  if constexpr (std::is_same_v<Sum, double>) {
    return all.f64;
  } else {
    return element == KC_ELEMENT_F16 ? all.f16 : element == KC_ELEMENT_BF16 ? all.bf16 : all.f32;
  }
}

char* address_of(const kc_operand& tensor, int64_t row, int64_t head, int64_t feature = 0) {
  const int64_t along = feature == 0 ? 0 : feature * tensor.strides[2];
  return advanced(static_cast<char*>(tensor.data),
                  (row * tensor.strides[0] + head * tensor.strides[1] + along) * bytes_of(tensor.element));
}

int64_t feature_stride(const kc_operand& x) { return x.shape[2] == 1 ? 1 : x.strides[2]; }

// Short heads that lie side by side are fetched in groups, by the first of each. The processor follows a long one.
int64_t prefetched_bytes(const kc_operand& x, int64_t head) {
  constexpr int64_t kGroupBytes = 512;
  const int64_t bytes = x.shape[2] * bytes_of(x.element);
  if (bytes == 0 || feature_stride(x) != 1) return 0;
  const int64_t group = x.strides[1] == x.shape[2] ? greater<int64_t>(kGroupBytes / bytes, 1) : 1;
  return head % group == 0 ? lesser(lesser(group, x.shape[1] - head) * bytes, 2 * kGroupBytes) : 0;
}

Features features_of(const kc_operand& x, int64_t head, int64_t first = 0, int64_t most = INT64_MAX) {
  return {address_of(x, 0, head, first), x.strides[0], feature_stride(x), lesser(most, x.shape[2] - first),
          prefetched_bytes(x, head)};
}

// A result this many times the second cache would push out the rows that are gathered, and be read in vain first.
constexpr int64_t kStreamedCaches = 8;

template <class Sum>
bool is_worth_streaming(const kc_operand& out, const Sum* first, int64_t cache_bytes) {
  constexpr int64_t kInLine = kLineBytes / sizeof(Sum);
  return reinterpret_cast<uintptr_t>(first) % kLineBytes == 0 && out.strides[0] % kInLine == 0 &&
         out.shape[2] % kInLine == 0 &&
         out.shape[0] * out.shape[1] * out.shape[2] / kInLine > kStreamedCaches * cache_bytes / kLineBytes;
}

// Calls move(the place in the tensor, the place in the array, the element's bytes) for each entry of the run.
template <class Move>
void for_each_value(const SparseSide& side, const Run& run, const kc_operand& values, int64_t head,
                    const Move& move) {
  const auto loop = [&]<int64_t Bytes>() {
    char* first = address_of(values, 0, head);
    const int64_t step = values.strides[0] * Bytes;
    const int32_t* places = side.header->in_host_order ? nullptr : side.places;
    for (int64_t at = run.first, end = at + run.entries, offset = 0; at < end; ++at, offset += Bytes)
      move(first + (places == nullptr ? at : places[at]) * step, offset, Bytes);
  };
  const int bytes = bytes_of(values.element);
  if (bytes == 8) return loop.template operator()<8>();
  if (bytes == 4) return loop.template operator()<4>();
  return bytes == 2 ? loop.template operator()<2>() : loop.template operator()<1>();
}

}  // namespace

template <class Sum>
Spread<Sum> HubSpreads<Sum>::merge(const Hub& hub, int64_t head) const {
  const int64_t end = hub.first_piece + hub.pieces;
  Spread<Sum> whole{-INFINITY, 0};
  for (int64_t piece = hub.first_piece; piece < end; ++piece) whole.top = std::max(whole.top, at(piece, head).top);
  const Sum origin = whole.top == -INFINITY ? 0 : whole.top;
  for (int64_t piece = hub.first_piece; piece < end; ++piece) {
    Spread<Sum>& part = at(piece, head);
    part.total *= std::exp(part.top - origin);
    whole.total += part.total;
  }
  for (int64_t piece = hub.first_piece; piece < end && whole.total != 0; ++piece)
    at(piece, head).total /= whole.total;
  return whole;
}

template <class Sum>
Walk<Sum>::Walk(const Machine& machine, const kc_launch& launch, const Team& team, const SparseSide& walked,
                int64_t head_count)
    : side(walked),
      heads(head_count),
      cache_bytes(machine.cache_bytes),
      conversions(expr_kernels(machine)),
      kernels(sparse_kernels(machine)),
      launch_(launch),
      team_(team) {}

template <class Sum>
void Walk<Sum>::merge(const Hub& hub, int64_t head, const RowSums<Sum>& sums,
                      const HubSpreads<Sum>* spreads) const {
  for (int64_t first = 0; first < sums.out.shape[2]; first += kBandFeatures) {
    const int64_t count = lesser(kBandFeatures, sums.out.shape[2] - first);
    std::array<Sum, kBandFeatures> merged{};
    for (int64_t piece = hub.first_piece; piece < hub.first_piece + hub.pieces; ++piece) {
      const Sum share = spreads != nullptr ? spreads->share(piece, head) : 1;
      const Sum* part = sums.of_piece(piece, head) + first;
      for (int64_t i = 0; i < count; ++i) merged[i] += share * part[i];
    }
    write_features(merged.data(), sums.out, hub.row, head, first, count);
  }
}

template <class Sum>
void Walk<Sum>::narrow(const Sum* from, kc_element element, void* to, int64_t count) const {
  if (element == KC_ELEMENT_F64) {
    std::copy_n(from, count, static_cast<double*>(to));
  } else if (element == KC_ELEMENT_F32) {
    std::transform(from, from + count, static_cast<float*>(to), [](Sum x) { return static_cast<float>(x); });
  } else if (std::is_same_v<Sum, float>) {
    conversions.narrowing(element)(to, from, count);
  } else {
    std::transform(from, from + count, static_cast<uint16_t*>(to), [&](Sum x) {
      return element == KC_ELEMENT_F16 ? numerics::F16::nearest(x).bits : numerics::BF16::nearest(x).bits;
    });
  }
}

// At most kBandFeatures.
template <class Sum>
void Walk<Sum>::write_features(const Sum* from, const kc_operand& out, int64_t row, int64_t head, int64_t first,
                               int64_t count) const {
  char* to = address_of(out, row, head, first);
  if (feature_stride(out) == 1) return narrow(from, out.element, to, count);
  alignas(double) char staged[kBandFeatures * sizeof(double)];
  narrow(from, out.element, staged, count);
  copy_strided(to, {0, out.strides[2]}, staged, {0, 1}, 1, count, bytes_of(out.element));
}

template <class Sum>
RunWork<Sum>::RunWork(const Walk<Sum>& walk, const Run& given)
    : run(given), walk_(walk), neighbours_(walk.side.neighbours + run.first) {
  // Most rows are short, so a fixed count that the next row overwrites saves a mispredicted branch.
  constexpr int32_t kFilled = 16;
  static_assert(kFilled <= kSlack);
  bounds_[0] = 0;
  for (int32_t i = 0; i < run.rows; ++i) {
    bounds_[i + 1] = is_piece() ? run.entries : walk.side.offsets[run.row + i + 1] - run.first;
    int32_t at = bounds_[i];
    do {
      std::fill_n(rows_.begin() + at, kFilled, run.row + i);
    } while ((at += kFilled) < bounds_[i + 1]);
  }
  std::fill_n(rows_.begin() + run.entries, kSlack, run.row);
}

template <class Sum>
void RunWork<Sum>::dots(const kc_operand& own, const kc_operand& other, int64_t head, Sum scale, Array& out,
                        const kc_operand* next) const {
  kernels_for<Sum>(walk_.kernels, own.element)
      .dots({features_of(own, head), rows_.data(), features_of(other, head), neighbours_, run.entries,
             next != nullptr ? features_of(*next, head) : Features{}},
            scale, out.data());
}

template <class Sum>
void RunWork<Sum>::row_dots(const kc_operand& own, const kc_operand& other, int64_t head, Array& out) const {
  std::array<int32_t, kRunRows + kSlack> rows;
  rows.fill(run.row);
  std::iota(rows.begin(), rows.begin() + run.rows, run.row);
  kernels_for<Sum>(walk_.kernels, own.element)
      .dots({features_of(own, head), rows.data(), features_of(other, head), rows.data(), run.rows}, 1, out.data());
}

template <class Sum>
const Spread<Sum>* RunWork<Sum>::normalize(const Array& scores, Array& weights) {
  kernels_for<Sum>(walk_.kernels, kElementOf<Sum>)
      .normalize({bounds_.data(), run.rows}, scores.data(), weights.data(), spreads_.data());
  return spreads_.data();
}

template <class Sum>
void RunWork<Sum>::exponentiate(Array& values) const {
  kernels_for<Sum>(walk_.kernels, kElementOf<Sum>).exponentiate(values.data(), run.entries);
}

template <class Sum>
void RunWork<Sum>::sum_rows(const Array& weights, const kc_operand& x, int64_t head, const RowSums<Sum>& sums,
                            const Array* mask) const {
  if (mask == nullptr || !kernels_for<Sum>(walk_.kernels, x.element).has_minus_infinity(mask->data(), run.entries))
    return sum_entries(bounds_.data(), neighbours_, weights, x, head, sums);
  std::array<int32_t, kRunRows + 1> bounds{};
  RunArray<int32_t> neighbours;
  Array kept_weights;
  int32_t kept = 0;
  for (int32_t row = 0; row < run.rows; ++row) {
    for (int32_t entry = bounds_[row]; entry < bounds_[row + 1]; ++entry) {
      neighbours[kept] = neighbours_[entry];
      kept_weights[kept] = weights[entry];
      kept += (*mask)[entry] != -INFINITY;
    }
    bounds[row + 1] = kept;
  }
  std::fill_n(neighbours.begin() + kept, kSlack, neighbours_[0]);
  sum_entries(bounds.data(), neighbours.data(), kept_weights, x, head, sums);
}

template <class Sum>
void RunWork<Sum>::sum_entries(const int32_t* bounds, const int32_t* neighbours, const Array& weights,
                               const kc_operand& x, int64_t head, const RowSums<Sum>& sums) const {
  const auto sum = kernels_for<Sum>(walk_.kernels, x.element).sum_rows;
  const kc_operand& out = sums.out;
  if (is_piece() || (out.element == kElementOf<Sum> && feature_stride(out) == 1)) {
    Sum* to = is_piece() ? sums.of_piece(run.piece, head) : reinterpret_cast<Sum*>(address_of(out, run.row, head));
    const bool is_streamed = !is_piece() && is_worth_streaming(out, to, walk_.cache_bytes);
    return sum({bounds, run.rows}, weights.data(), features_of(x, head), neighbours,
               {to, out.strides[0], is_streamed});
  }
  alignas(64) Sum band[kBandRows][kBandFeatures];
  for (int64_t first = 0; first < x.shape[2]; first += kBandFeatures) {
    const Features part = features_of(x, head, first, kBandFeatures);
    for (int64_t row = 0; row < run.rows; row += kBandRows) {
      const int64_t rows = lesser(kBandRows, run.rows - row);
      sum({bounds + row, rows}, weights.data(), part, neighbours, {band[0], kBandFeatures, false});
      for (int64_t i = 0; i < rows; ++i)
        walk_.write_features(band[i], out, run.row + row + i, head, first, part.size);
    }
  }
}

template <class Sum>
void RunWork<Sum>::gather(const kc_operand& values, int64_t head, void* to) const {
  for_each_value(walk_.side, run, values, head, [&](const char* value, int64_t offset, size_t bytes) {
    std::memcpy(static_cast<char*>(to) + offset, value, bytes);
  });
}

// Only f64 values have f64 sums.
template <class Sum>
void RunWork<Sum>::read(const kc_operand& values, int64_t head, Array& to) const {
  if (values.element == kElementOf<Sum>) return gather(values, head, to.data());
  RunArray<uint16_t> staged;
  gather(values, head, staged.data());
  walk_.conversions.widening(values.element)(to.data(), staged.data(), run.entries);
}

template <class Sum>
void RunWork<Sum>::write(const Array& from, const kc_operand& values, int64_t head) const {
  alignas(double) char staged[kRunEntries * sizeof(double)];
  walk_.narrow(from.data(), values.element, staged, run.entries);
  for_each_value(walk_.side, run, values, head,
                 [&](char* value, int64_t offset, size_t bytes) { std::memcpy(value, staged + offset, bytes); });
}

template class HubSpreads<float>;
template class HubSpreads<double>;
template class Walk<float>;
template class Walk<double>;
template class RunWork<float>;
template class RunWork<double>;

}  // namespace kernelc::cpu
