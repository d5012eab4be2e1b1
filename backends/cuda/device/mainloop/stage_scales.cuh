// The scales in one stage of the TMA pipeline: how they get there, and how a warp applies them to partial sums.
//
// They come as a word for each row, or for each block of rows: an f32, or the four E8M0 of the step. a's words
// fill one atom, and b's follow. With `Atoms` the tensor cores read them, and want row r of 128 at word
// 4 · (r % 32) + r / 32. Otherwise rows r and r + 8 of each 16 are neighbours, so that a thread loads the scales of
// its two rows at once, and those of four of its columns.
#pragma once

#include "backends/cuda/device/mainloop/block_scales.cuh"
#include "backends/cuda/device/mainloop/tma_arguments.hpp"

namespace kernelc::cuda {

template <class Form, int Columns, bool Atoms>
class StageScales {
  using A = typename Form::A;
  using B = typename Form::B;
  using Fragment = SumFragment<float, 8>;

 public:
  static constexpr int kAtoms = A::kScaledInLoop ? 1 + divide_up(Columns, TmaShape::kAtomRows) : 0;
  // Decoding an E8M0 takes longer than applying it, and eight warps need each. So it is done once, into a further
  // copy of the words for each block of K.
  static constexpr bool kDecodes = A::kScaledInLoop && A::kScale == ScaleType::kE8m0 && !Atoms;
  static constexpr int kBlocks = A::kScale == ScaleType::kE8m0 ? 4 : 1;
  static constexpr int kWordsBytes = kAtoms * TmaShape::kAtomBytes;
  static constexpr int kBytes = kWordsBytes * (kDecodes ? 1 + kBlocks : 1);
  // That come from one operand.
  static constexpr int kPartColumns = Form::kGateInTile ? Columns / 2 : Columns;

  KC_HD explicit StageScales(uint32_t address) : address_(address) {}

  KC_HD uint32_t atom(int index) const { return address_ + index * TmaShape::kAtomBytes; }

  // A warp's copies of the words of `Rows` rows of one operand, which are the tile's from `First` on. They are by
  // cp.async, which unlike TMA takes any strides and can reorder words. A step can be as short as 500 cycles, so
  // what it can share with the next is worked out once.
  template <class Side, int First, int Rows>
  class Copies {
   public:
    // `rows` exist from the operand's row `first` on.
    KC_HD Copies(const GemmOperand& x, int layer, int first, int rows, int step)
        : scales_(x.scales),
          from_(x.scale<Side>(layer, first + own_row(), step * kBlocks)),
          rows_(rows - own_row()) {}

    // Of one step, and the next call's are of the next. A word has that many bytes within k.
    KC_HD void start(uint32_t atom, int bytes) {
      const uint32_t to = atom + 4 * lane_index();
      if constexpr (Side::kBlockRows > 1) {
        if (own_row() < Rows) copy(to + First / kWordRows * 4, from_, rows_ > 0, bytes);
      } else {
        constexpr int kUnit = Atoms ? TmaShape::kAtomRows : kWarpThreads;
        // A wide tile that decodes its scales has long steps, and more copies than the warp has registers for.
#pragma unroll(kDecodes&& Columns > TmaShape::kAtomRows ? 1 : kAtoms * TmaShape::kAtomRows / kWarpThreads)
        for (int word = First / kUnit * kUnit; word < round_up(First + Rows, kUnit); word += kWarpThreads) {
          const int further = (Atoms ? word / kUnit * kUnit + word % kUnit / 4 : word) - First;
          if (Rows % kUnit != 0 && (own_row() + further < 0 || own_row() + further >= Rows)) continue;
          copy(to + 4 * word, from_ + further * scales_.row_bytes, further < rows_, bytes);
        }
      }
      from_ += kBlocks * scales_.term_bytes;
    }

   private:
    // Of the lane's word among the first 32.
    KC_HD static int own_row() {
      const int lane = lane_index();
      if constexpr (Side::kBlockRows > 1) return lane * kWordRows;
      return Atoms ? lane / 4 + lane % 4 * 32 : lane / 16 * 16 + lane % 2 * 8 + lane % 16 / 2;
    }

    // A size that is known only at run time triples the instructions of a copy.
    KC_HD static void copy(uint32_t to, const uint8_t* from, bool inside, int bytes) {
      if (bytes < 4) return copy_part_async<4>(to, from, inside ? bytes : 0);
      asm volatile(
          "{ .reg .pred zero; setp.eq.b32 zero, %2, 0; cp.async.ca.shared.global [%0], [%1], 4, zero; }" ::"r"(to),
          "l"(from), "r"(int{inside})
          : "memory");
    }

    const ByteMatrices& scales_;
    const uint8_t* from_;
    int rows_;
  };

  // For a whole warp, once the copies are complete.
  KC_HD void decode(int index) const {
    const uint32_t own = atom(index) + lane_index() * int{sizeof(uint4)};
    const auto words = load_shared<uint4>(own);
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
      const auto of = [&](uint32_t word) { return decode_scale<A>(word >> 8 * block); };
      store_shared(own + (1 + block) * kWordsBytes, float4{of(words.x), of(words.y), of(words.z), of(words.w)});
    }
  }

  // The scales of one block of K for a warp's 16 rows.
  class Block {
   public:
    KC_HD Block(uint32_t words, int row)
        : b_(static_cast<const float*>(__cvta_shared_to_generic(
              words + TmaShape::kAtomBytes + (B::kBlockRows == 1 ? lane_index() % 4 * 16 : 0)))) {
      if constexpr (A::kBlockRows == 1) {
        rows_ = load_shared<float2>(words + (row + 2 * Fragment::row(0)) * 4);
      } else {
        rows_.x = rows_.y = load_shared<float>(words);
      }
    }

    // `fresh` starts at that column of the tile, and is all or part of what `sums` has.
    template <int Blocks>
    KC_HD void add(const SumFragment<float, Blocks>& fresh, int column, Fragment& sums) const {
      const int first = column % Fragment::kColumns / 8;
      float4 four{};
      if constexpr (B::kBlockRows > 1) {
        four.x = four.y = four.z = four.w = b_[column / kWordRows];
      }
#pragma unroll
      for (int j = 0; j < Blocks; j += 2) {
        if constexpr (B::kBlockRows == 1) four = *reinterpret_cast<const float4*>(b_ + (column + 8 * j));
        add_scaled(fresh.blocks[j], rows_, {four.x, four.z}, sums.blocks[first + j]);
        add_scaled(fresh.blocks[j + 1], rows_, {four.y, four.w}, sums.blocks[first + j + 1]);
      }
    }

   private:
    const float* b_;  // a pointer, whose constant offsets become the loads' immediates
    float2 rows_;
  };

  KC_HD Block block(int index, int row) const { return {address_ + (kDecodes ? 1 + index : 0) * kWordsBytes, row}; }

 private:
  // Where 128 rows of b share a scale. A tile that may start within such a block has a word for each fragment.
  static constexpr int kWordRows = kPartColumns % 128 == 0 ? 128 : Fragment::kColumns;

  uint32_t address_;
};

}  // namespace kernelc::cuda
