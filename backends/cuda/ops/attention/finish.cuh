// The end of attention: dividing by the softmax's total and writing, at once or after merging the parts of the
// keys.
#pragma once

#include "backends/cuda/ops/attention/retry.cuh"
#include "backends/cuda/ops/attention/survey.cuh"

namespace kernelc::cuda {

// What a row's sums are multiplied by.
KC_HD float attention_normalizer(const AttentionArguments& job, int head, float base, float total) {
  if (job.sinks != nullptr) total += power_of_two(job.sinks[head * job.sink_stride] * kLog2E - base);
  return __fdividef(job.value_scale == nullptr ? 1 : *job.value_scale, total);
}

KC_HD uint32_t output_pair(const AttentionArguments& job, float first, float second) {
  return job.output == Element::kF16 ? narrow_pair<F16>(first, second) : narrow_pair<BF16>(first, second);
}

// From the upper half of the sums. A row with nothing to attend to is 0, whatever its sums hold.
template <class Sums>
KC_HD void write_attention_row(const AttentionArguments& job, const AttentionItem& item, uint32_t row, float base,
                               float total, const Sums& sums) {
  const int head = item.query_head(job, row);
  const int first = item.first_value + Sums::column(0);
  const int left = job.dv - first;
  const bool is_part = job.parts.value > 1;
  const HeadTensor& x = is_part ? job.partial : job.out;
  const int64_t stride = x.column_stride;
  uint8_t* to = x.row(item.batch * job.parts.value + item.part, head, row / job.group) + first * stride;
  const float factor = is_part ? 1 : attention_normalizer(job, head, base, total);
  const auto value = [&](int i) { return total == 0 ? 0 : sums.at(0, i) * factor; };
  if (is_part && first == 0) {
    reinterpret_cast<float*>(to)[job.dv] = base;
    reinterpret_cast<float*>(to)[job.dv + 1] = total;
  }
  if (is_part || job.output == Element::kF32) {
#pragma unroll
    for (int i = 0; i < Sums::kInRow; to += i % 2 == 0 ? stride : 7 * stride, ++i) {
      if (i / 2 * 8 + i % 2 < left) *reinterpret_cast<float*>(to) = value(i);
    }
    return;
  }
  uint32_t pairs[Sums::kInRow / 2];
#pragma unroll
  for (int i = 0; i < Sums::kInRow / 2; ++i) pairs[i] = output_pair(job, value(2 * i), value(2 * i + 1));
  if (x.alignment != 0 && job.dv % 2 == 0) {
#pragma unroll
    for (int i = 0; i < Sums::kInRow / 2; ++i) {
      if (8 * i < left) reinterpret_cast<uint32_t*>(to)[4L * i] = pairs[i];
    }
    return;
  }
#pragma unroll 1
  for (int column = 0; column < numerics::lesser(left, int{Sums::kColumns}); column += 8, to += 8 * stride) {
    *reinterpret_cast<uint16_t*>(to) = pairs[0];
    if (column + 1 < left) *reinterpret_cast<uint16_t*>(to + stride) = pairs[0] >> 16;
    shift_down(pairs);
  }
}

// The usual case, for a whole warp: a final result in 16 bits with aligned rows, from sums that are all finite.
// Neighbouring lanes trade pairs, so that each store fills whole sectors. Returns whether it was that case.
template <class Tile>
KC_HD bool write_ordinary_attention(const AttentionArguments& job, const AttentionItem& item, int first_row,
                                    const SoftmaxState& softmax, typename Tile::Sums& sums) {
  using Sums = typename Tile::Sums;
  const bool is_narrow = Tile::k8Bit ? job.output != Element::kF32 : job.output == Tile::kElement;
  if (!is_narrow || job.parts.value > 1 || job.out.alignment != 16 || job.dv % 4 != 0) return false;
  const auto has_row = [&](int half) { return first_row + Sums::row(half) < item.end_row; };
  float probes[2][2] = {{-0.0F, -0.0F}, {-0.0F, -0.0F}};
  for_each_sum(sums, [&](float sum, int half, int i) { probes[half][i % 2] += sum; });
  const auto is_suspect = [&](int half) { return has_row(half) && !isfinite(probes[half][0] + probes[half][1]); };
  if (__any_sync(kWholeWarp, is_suspect(0) || is_suspect(1))) return false;

  const bool is_odd = lane_index() % 2 == 1;
  const int first = item.first_value + lane_index() % 2 * 8 + lane_index() % 4 / 2 * 4;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const uint32_t row = numerics::lesser(first_row + Sums::row(half), item.end_row - 1);
    const float total = softmax.total.of[half];
    const float factor =
        total == 0 ? 0 : attention_normalizer(job, item.query_head(job, row), softmax.base.of[half], total);
    // Adding minus zero changes nothing, and adding zero keeps an empty row's zeros positive.
    const float zero = total == 0 ? 0.0F : -0.0F;
    const auto pair = [&](int block) {
      const float x = __fmaf_rn(sums.at(half, 2 * block), factor, zero);
      const float y = __fmaf_rn(sums.at(half, 2 * block + 1), factor, zero);
      return Tile::k8Bit ? output_pair(job, x, y) : narrow_pair<typename Tile::Half>(x, y);
    };
    auto* to = reinterpret_cast<uint2*>(item.row_of(job, job.out, row)) + first / 4;
    const int left = has_row(half) ? job.dv - first : 0;
#pragma unroll
    for (int i = 0; i < Sums::kColumns / 16; ++i) {
      const uint32_t even = pair(2 * i);
      const uint32_t odd = pair(2 * i + 1);
      const uint32_t traded = __shfl_xor_sync(kWholeWarp, is_odd ? even : odd, 1);
      if (16 * i < left) to[4L * i] = {is_odd ? traded : even, is_odd ? odd : traded};
    }
  }
  return true;
}

// For a whole warp, with the 16 rows from `row`. It spoils `sums`.
template <class Tile>
KC_HD void finish_attention(const AttentionArguments& job, const AttentionItem& item, int row, SoftmaxState softmax,
                            typename Tile::Sums& sums) {
#pragma unroll
  for (float& total : softmax.total.of) {
    total += __shfl_xor_sync(kWholeWarp, total, 1);
    total += __shfl_xor_sync(kWholeWarp, total, 2);
  }
  // A block on mma.sync shares its multiprocessor with another, whose products hide this.
  if constexpr (Tile::shape().by_tma) {
    if (write_ordinary_attention<Tile>(job, item, row, softmax, sums)) return;
  }
  // Rolled, to keep the code small: the second row takes the place of the first.
#pragma unroll 1
  for (int half = 0; half < 2; ++half) {
    const int own = row + Tile::Sums::row(half);
    if (own < item.end_row) {
      retry_if_not_finite<Tile>(job, item, own, softmax.total.of[0], sums);
      write_attention_row(job, item, own, softmax.base.of[0], softmax.total.of[0], sums);
    }
    shift_down(softmax.base.of);
    shift_down(softmax.total.of);
#pragma unroll
    for (float (&block)[4] : sums.blocks) {
      block[0] = block[2];
      block[1] = block[3];
    }
  }
  __syncwarp();
}

// A thread takes one element of the result, and adds its parts in their order.
// NOLINTNEXTLINE(misc-definitions-in-headers): the header is compiled once in a unit.
__global__ void __launch_bounds__(kBlockThreads) attention_merge(const __grid_constant__ AttentionArguments job) {
  await_prior_grids();
  const uint32_t heads = job.key_heads.value * job.group.value;
  const uint32_t count = job.batch * heads * job.queries() * job.dv;
  for (uint32_t i = blockIdx.x * kBlockThreads + threadIdx.x; i < count; i += gridDim.x * kBlockThreads) {
    const int column = i % job.dv;
    const int query = i / job.dv % job.queries();
    const int head = i / job.dv / job.queries() % heads;
    const int batch = i / job.dv / job.queries() / heads;
    const uint8_t* from = job.partial.row(batch * job.parts.value, head, query);
    SoftmaxState softmax;
    float sum = 0;
#pragma unroll 8
    for (int part = 0; part < job.parts.value; ++part, from += job.partial.batch_stride) {
      const auto* row = reinterpret_cast<const float*>(from);
      sum *= softmax.raise(0, row[job.dv]);
      const float weight = power_of_two(row[job.dv] - softmax.finite_base(0));
      sum = __fmaf_rn(row[column], weight, sum);
      softmax.total.of[0] = __fmaf_rn(row[job.dv + 1], weight, softmax.total.of[0]);
    }
    const float total = softmax.total.of[0];
    const float value = total == 0 ? 0 : sum * attention_normalizer(job, head, softmax.base.of[0], total);
    uint8_t* to = job.out.row(batch, head, query) + column * job.out.column_stride;
    if (job.output == Element::kF32) {
      *reinterpret_cast<float*>(to) = value;
    } else {
      *reinterpret_cast<uint16_t*>(to) = output_pair(job, value, 0);
    }
  }
}

}  // namespace kernelc::cuda
