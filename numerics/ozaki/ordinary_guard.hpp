// Rounds and accepts the ordinary entries of a product in few instructions. It accepts only what judge() would,
// with the same bits, and leaves the others to it.
//
// An entry is ordinary if its integer is 0 or reaches the top limb of byte_reconstruction.hpp's form, its
// result is 0 or a normal number, and the proof that it needs is not rounds_alike.
#pragma once

#include "numerics/exact/word_operations.hpp"
#include "numerics/ozaki/guard.hpp"

namespace kernelc::numerics {

// A RowScale, with what the guard derives from it.
struct alignas(16) GuardScale {
  int32_t shift;
  float magnitude_unit;  // one unit of a guard digit, in the row's integers
  float half_sum;
  uint32_t flags;

  KC_HD static GuardScale of(Contract contract, const RowScale& row) {
    if (rounds_once(contract)) return {row.shift, 0, 0.5F * row.sum, row.flags & ~RowScale::kRelative};
    return {row.shift, power_of_two(row.shift - row.magnitude_shift), 0.5F * row.sum, row.flags};
  }
};

// Moves an integer in that form up by whole limbs, three at most, so that a small one is ordinary too. Returns how
// many bits it moved.
KC_HD int move_to_top(Wide<kProductLimbs>& raised) {
  uint32_t (&limb)[kProductLimbs] = raised.limb;
  int moved = 0;
  KC_UNROLL
  for (int by = 2; by > 0; --by) {
    const auto sign = static_cast<uint32_t>(static_cast<int32_t>(limb[kProductLimbs - 1 - by]) >> 31);
    const bool fits = ((limb[kProductLimbs - 1] ^ sign) | (limb[kProductLimbs - by] ^ sign)) == 0;
    KC_UNROLL
    for (int i = kProductLimbs - 1; i >= 0; --i) limb[i] = !fits ? limb[i] : i >= by ? limb[i - by] : 0;
    moved += fits ? 32 * by : 0;
  }
  return moved;
}

class OrdinaryGuard {
 public:
  // `product_bits` is the length of the moduli's product.
  KC_HD OrdinaryGuard(Contract contract, int64_t size_k, int product_bits) : last_place_(product_bits + 1020) {
    const float tolerance = contract == Contract::kStandard ? tolerance_for(size_k) : 0;
    magnitude_tolerance_ = tolerance * power_of_two(127) * 4;
    size_tolerance_ = tolerance * power_of_two(product_bits - 32);
  }

  // `magnitudes` is the code of that guard sum, or 0.
  template <bool WasMoved = false>
  KC_HD Verdict judge(const Wide<kProductLimbs>& raised, GuardScale a, GuardScale b, uint32_t magnitudes,
                      bool disjoint) const {
    static_assert(kProductLimbs == 5);
    const uint32_t (&limb)[kProductLimbs] = raised.limb;
    const auto sign = static_cast<uint32_t>(static_cast<int32_t>(limb[4]) >> 31);
    const uint32_t top = limb[4] ^ sign;  // no more than the magnitude's top limb
    const int room = leading_zeros(top) - 1;

    // The last bit stands for all that are dropped. That rounds to odd, which treats both signs alike.
    const uint32_t sticky = lesser(limb[2] << room | limb[1] | limb[0], 1U);
    const uint64_t leading =
        join_words(funnel_left(limb[4], limb[3], room), funnel_left(limb[3], limb[2], room) | sticky);
    const uint64_t size = sign != 0 ? -leading : leading;
    const uint64_t kept = (size + (0x1FF + (static_cast<uint32_t>(size) >> 10 & 1))) >> 10;

    // The leading bit adds 1 to the exponent field, and a carry out of the rounding adds another.
    const bool zero = leading == 0;
    const uint32_t field = zero ? 0 : last_place_ - a.shift - b.shift - room;
    const uint32_t high = (static_cast<uint32_t>(kept >> 32) + (field << 20)) | (sign & 0x80000000);
    // move_to_top leaves an integer that just fills the next limb where it is.
    const bool is_near_top = WasMoved ? size >> 62 != 0 : top != 0;
    const bool ordinary =
        (field <= 2044) & (zero | is_near_top) & (((a.flags | b.flags) & RowScale::kUnusable) == 0);
    const bool accepted = ordinary & (disjoint | within_tolerance(top, a, b, magnitudes));
    return {double_from(join_words(high, static_cast<uint32_t>(kept))), accepted};
  }

  // The normwise contract needs no proof. It is meant for matrices whose entries decay, where most integers are
  // small, so those are made ordinary.
  KC_HD Verdict judge_normwise(Wide<kProductLimbs> raised, GuardScale a, GuardScale b) const {
    a.shift += move_to_top(raised);
    return judge<true>(raised, a, b, 0, true);
  }

 private:
  // Each float is judge()'s own, but for the result's size, which is no larger than judge()'s.
  KC_HD bool within_tolerance(uint32_t top, const GuardScale& a, const GuardScale& b, uint32_t magnitudes) const {
    const float error = ((a.flags & RowScale::kRounded) != 0 ? b.half_sum : 0) +
                        ((b.flags & RowScale::kRounded) != 0 ? a.half_sum : 0);
    // A code is a float with three fraction bits: read as one, it is its sum times 2^-129.
    const float by_magnitudes =
        float_from(magnitudes << 20) * magnitude_tolerance_ * a.magnitude_unit * b.magnitude_unit;
    const float by_size = static_cast<float>(static_cast<int32_t>(top)) * size_tolerance_;
    return ((a.flags & b.flags & RowScale::kRelative) != 0) | (error <= by_magnitudes) | (error <= by_size);
  }

  int last_place_;  // the exponent field, less 1, of an unscaled integer that fills its limbs
  float magnitude_tolerance_;
  float size_tolerance_;
};

}  // namespace kernelc::numerics
