// Attention's tiles and scales in shared memory, and how threads fill them from tensors with any strides.
#pragma once

#include "backends/cuda/device/mainloop/block_scales.cuh"
#include "backends/cuda/device/ptx/narrow.cuh"
#include "backends/cuda/ops/attention/work.cuh"

namespace kernelc::cuda {

// Where the lines of a tile come from. Lines outside `inside`, and terms from `terms` on, are zeros.
template <class LineAt, bool IsStrided = true>
struct TileSource {
  // Whether each line follows the last at the tensor's stride, as those of different pages don't.
  static constexpr bool kIsStrided = IsStrided;

  const HeadTensor& tensor;
  LineAt line_at;
  IndexRange inside;
  int size_k;

  KC_HD bool has(int line) const { return line >= inside.first && line < inside.end; }
};

template <class LineAt>
KC_HD TileSource<LineAt> tile_source(const HeadTensor& x, const LineAt& line_at, IndexRange inside, int size_k) {
  return {x, line_at, inside, size_k};
}

// `Lines` lines of `Terms` elements, and a scale for each run of each line. In the loaders, `thread` counts the
// `Threads` that call them. A source of scales has the tile's terms.
template <class Tile, int Lines, int Terms>
struct SharedTile {
  static constexpr int kLineBytes = AttentionShape::kPanelBytes;
  static constexpr int kPanels = Tile::shape().panels(Terms);
  static constexpr int kPanelBytes = Lines * kLineBytes;
  static constexpr int kBytes = kPanels * kPanelBytes;
  static constexpr int kRuns = Tile::shape().runs(Terms);

  uint32_t address;

  // The swizzle repeats every 8 lines, so a caller may add a multiple of that.
  KC_HD uint32_t at(uint32_t line, uint32_t byte) const {
    return address + byte / kLineBytes * kPanelBytes + line * kLineBytes + (byte % kLineBytes ^ line % 8 * 16);
  }
  // For a descriptor, which applies the swizzle itself.
  KC_HD uint32_t slice(uint32_t index) const { return address + index / 4 * kPanelBytes + index % 4 * 32; }
  KC_HD uint32_t scales() const { return address + kBytes; }
  KC_HD uint32_t scale(int run, int line) const { return scales() + (run * Lines + line) * sizeof(float); }

  // The tile is complete once the copies are, and after a barrier.
  template <int Threads, class Source>
  KC_HD void load(uint32_t thread, const Source& source) const {
    if (source.tensor.alignment == 16) {
      copy_vectors<Threads, 16>(thread, source);
    } else if (source.tensor.alignment == 4) {
      copy_vectors<Threads, 4>(thread, source);
    } else {
      copy_elements<Threads>(thread, source);
    }
  }

  // The same in a few instructions, if the source has no zeros and is aligned. Returns whether it was.
  template <int Threads, class Source>
  KC_HD bool load_if_whole(uint32_t thread, const Source& source) const {
    constexpr int kPassLines = Threads / 8;
    if (source.tensor.alignment != 16 || !source.has(0) || !source.has(Lines - 1) || source.size_k < Terms)
      return false;
    const uint32_t byte = thread % 8 * 16;
    const uint8_t* from = source.line_at(thread / 8) + byte;
#pragma unroll
    for (int line = 0; line < Lines; line += kPassLines, from += kPassLines * source.tensor.row_stride) {
      if (!Source::kIsStrided && line > 0) from = source.line_at(line + thread / 8) + byte;
#pragma unroll
      for (int panel = 0; panel < kPanels; ++panel) {
        copy_async<16>(at(thread / 8, byte) + line * kLineBytes + panel * kPanelBytes,
                       from + int64_t{panel} * kLineBytes, panel * kLineBytes + byte < Terms * Tile::kBytes);
      }
    }
    return true;
  }

  // For a warp, from aligned rows.
  template <class Source>
  KC_HD void load_by_warp(const Source& source) const {
    copy_vectors<kWarpThreads, 16>(lane_index(), source);
  }

  // As f32.
  template <int Threads, class Source>
  KC_HD void load_scales(uint32_t thread, const Source& source) const {
    constexpr int kAtOnce = numerics::lesser(kRuns, 4);
    fetch_scales<Threads, kAtOnce>(thread, source, [&](int first_run, const auto& bits) {
#pragma unroll
      for (int i = 0; i < sizeof bits / sizeof(uint32_t); ++i) {
        const int run = first_run + i % kAtOnce;
        const int line = thread + i / kAtOnce * Threads;
        if (line < Lines && run < kRuns) store_shared(scale(run, line), decode_scale<Scale>(bits[i]));
      }
    });
  }

  // For a warp: as the atoms of E8M0 that tcgen05 reads, one for each panel.
  template <class Source>
  KC_HD void load_atoms(const Source& source) const {
    fetch_scales<kWarpThreads, 4>(lane_index(), source, [&](int first_run, const auto& bits) {
      store_shared(scales() + first_run / 4 * TmaShape::kAtomBytes + lane_index() * 16,
                   Packed<8, 16>::of([&](int i) { return i < Lines / 8 ? bits[i] : 0; }));
    });
  }

 private:
  using Scale = typename Tile::Scale;
  using Bits = typename Either<Tile::kBytes == 4, uint32_t,
                               typename Either<Tile::kBytes == 2, uint16_t, uint8_t>::Type>::Type;

  // Hands over the scales of `Runs` runs of each of the thread's lines, whose loads are all in flight together.
  template <int Threads, int Runs, class Source, class Take>
  KC_HD static void fetch_scales(uint32_t thread, const Source& source, const Take& take) {
    constexpr int kLinesEach = (Lines + Threads - 1) / Threads;
    const int64_t stride = source.tensor.column_stride;
#pragma unroll 1
    for (int first_run = 0; first_run < kRuns; first_run += Runs) {
      uint32_t bits[kLinesEach * Runs];
#pragma unroll
      for (int i = 0; i < kLinesEach; ++i) {
        const int line = thread + i * Threads;
        const uint8_t* from = source.line_at(line) + first_run * stride;
#pragma unroll
        for (int run = 0; run < Runs; ++run, from += stride) {
          const bool inside = source.has(line) && (first_run + run) * Tile::shape().run() < source.size_k;
          bits[i * Runs + run] = inside ? fetch_scale<Scale>(from) : 0;
        }
      }
      take(first_run, bits);
    }
  }

  template <int Threads, int Bytes, class Source>
  KC_HD void copy_vectors(uint32_t thread, const Source& source) const {
    constexpr int kLineThreads = kLineBytes / Bytes;
#pragma unroll 1
    for (int pass = 0; pass < Lines * kLineThreads / Threads; ++pass) {
      const int line = thread / kLineThreads + pass * (Threads / kLineThreads);
      const uint8_t* from = source.line_at(line);
#pragma unroll
      for (int panel = 0; panel < kPanels; ++panel) {
        const int byte = panel * kLineBytes + thread % kLineThreads * Bytes;
        const int left = numerics::greater(numerics::lesser(source.size_k * Tile::kBytes - byte, Bytes), 0);
        copy_part_async<Bytes>(at(line, byte), from + byte, source.has(line) ? left : 0);
      }
    }
  }

  // A thread gathers a word at a time.
  template <int Threads, class Source>
  KC_HD void copy_elements(uint32_t thread, const Source& source) const {
    constexpr uint32_t kWords = kPanels * kLineBytes / 4;
    constexpr int kInWord = 4 / Tile::kBytes;
#pragma unroll 1
    for (uint32_t place = thread; place < Lines * kWords; place += Threads) {
      const int line = place / kWords;
      const int term = place % kWords * kInWord;
      const uint8_t* from = source.line_at(line) + term * source.tensor.column_stride;
      uint32_t word = 0;
#pragma unroll
      for (int i = 0; i < kInWord; ++i, from += source.tensor.column_stride) {
        if (source.has(line) && term + i < source.size_k) {
          word |= uint32_t{load_global(reinterpret_cast<const Bits*>(from))} << (i * 32 / kInWord);
        }
      }
      store_shared(at(line, term * Tile::kBytes), word);
    }
  }
};

// Of a block on mma.sync. It is read afresh, or the addresses of every loader would be kept in registers
// throughout.
KC_HD uint32_t loading_thread() {
  uint32_t thread;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
  __builtin_assume(thread < AttentionShape::kMmaThreads);
  return thread;
}

// The whole block must call it.
KC_HD void await_tile_loads() {
  commit_copies();
  await_copies<0>();
  __syncthreads();
}

// A block's shared memory.
template <class Tile>
class AttentionBuffers {
 public:
  using Queries = SharedTile<Tile, Tile::kRows, Tile::kHead>;
  using Keys = SharedTile<Tile, Tile::kKeys, Tile::kHead>;
  using Values =
      SharedTile<Tile, Tile::k8Bit ? Tile::kValues : Tile::kKeys, Tile::k8Bit ? Tile::kKeys : Tile::kValues>;
  static constexpr int kQueryBuffers = Tile::shape().q_buffers();
  static constexpr int kStages = Tile::shape().stages();

  KC_HD explicit AttentionBuffers(uint32_t first) : first_(first) {}

  KC_HD Queries q(int buffer = 0) const { return {first_ + buffer * Tile::shape().q_bytes()}; }
  KC_HD Keys k(int stage = 0) const { return {q(kQueryBuffers).address + stage * Tile::shape().k_bytes()}; }
  KC_HD Values v(int stage = 0) const { return {k(kStages).address + stage * Tile::shape().v_bytes()}; }
  KC_HD uint32_t end() const { return v(kStages).address; }

 private:
  uint32_t first_;
};

// The sources of an item's tiles. `x` is the tensor, or its scales.
KC_HD auto query_source(const AttentionArguments& job, const AttentionItem& item, const HeadTensor& x) {
  return tile_source(
      x, [&](int line) { return item.row_of(job, x, item.first_row + line); }, {0, item.end_row - item.first_row},
      job.d);
}

KC_HD auto strided_source(const HeadTensor& x, const uint8_t* first, IndexRange inside, int size_k) {
  return tile_source(x, [first, stride = x.row_stride](int line) { return first + line * stride; }, inside, size_k);
}

// Of a tensor with a row for each key, from that column on.
template <class Tile>
KC_HD auto key_rows_source(const AttentionArguments& job, const AttentionItem& item, const HeadTensor& x, int key,
                           int column, int columns) {
  const IndexRange inside{item.mask.first_key - key, item.mask.end_key() - key};
  const int64_t offset = column * x.column_stride;
  if constexpr (Tile::kIsPaged) {
    const auto line_at = [&, key, offset](int line) { return item.key_row_of<Tile>(job, x, key + line) + offset; };
    return TileSource<decltype(line_at), false>{x, line_at, inside, columns - column};
  } else {
    return strided_source(x, item.key_row_of<Tile>(job, x, key) + offset, inside, columns - column);
  }
}

template <class Tile>
KC_HD auto key_source(const AttentionArguments& job, const AttentionItem& item, const HeadTensor& x, int key) {
  return key_rows_source<Tile>(job, item, x, key, 0, job.d);
}

// In 8 bits, a column of `x` stands for `Keys` keys.
template <class Tile, int Keys = 1>
KC_HD auto value_source(const AttentionArguments& job, const AttentionItem& item, const HeadTensor& x, int key) {
  if constexpr (Tile::k8Bit) {
    return strided_source(x, x.row(item.key_batch, item.key_head, item.first_value) + key / Keys * x.column_stride,
                          {0, numerics::lesser(job.dv - item.first_value, int{Tile::kValues})},
                          item.mask.end_key() - key);
  } else {
    return key_rows_source<Tile>(job, item, x, key, item.first_value, job.dv);
  }
}

template <class Tile>
KC_HD auto value_scale_source(const AttentionArguments& job, const AttentionItem& item, int key) {
  return value_source<Tile, Tile::shape().run()>(job, item, job.v_scales, key);
}

}  // namespace kernelc::cuda
