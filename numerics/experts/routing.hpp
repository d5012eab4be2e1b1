// The arithmetic of a router. It is plain f32, so every backend picks the same experts and gives the same bits.
#pragma once

#include "numerics/portable.hpp"

namespace kernelc::numerics {

// As a pick's expert, or as its slot, it says that the pick adds nothing.
inline constexpr int kSkippedPick = -1;

// A GPU keeps a token's scores, and a count for each expert, in shared memory.
inline constexpr int kMostExperts = 2048;
inline constexpr int kMostPicks = 256;
inline constexpr int kMostRouterGroups = 256;

// The shares of all experts are added as a warp adds them: expert e goes to partial sum e % 32, and those are then
// added in their order.
inline constexpr int kPartialSums = 32;

// For x up to 0, or NaN.
KC_HD float falling_exp(float x) {
  constexpr float kRounder = 0x1.8p23F;
  const float clamped = x < -104.0F ? -104.0F : x;
  const float shifted = clamped * 0x1.715476p0F + kRounder;
  const float doublings = shifted - kRounder;
  const float rest = clamped - doublings * 0x1.62e4p-1F - doublings * 0x1.7f7d1cp-20F;
  float series = 1;
  KC_UNROLL
  for (int term = 7; term > 0; --term) series = 1 + series * (rest * (1.0F / static_cast<float>(term)));
  // In two steps, since the result may be subnormal.
  const int halvings = static_cast<int>((bits_of(kRounder) - bits_of(shifted)) & 0xFF);
  return series * power_of_two(-lesser(halvings, 126)) * power_of_two(lesser(126 - halvings, 0));
}

KC_HD float sigmoid(float x) {
  const float small = falling_exp(x < 0 ? x : -x);
  return (x < 0 ? small : 1.0F) / (1 + small);
}

// Orders scores as integers, all above kOutOfTheRace. A NaN is the highest, so that it shows in the weights.
inline constexpr uint32_t kOutOfTheRace = 0;
KC_HD uint32_t rank_of(float score) {
  const uint32_t bits = bits_of(score + 0.0F);
  return bits << 1 > 0xFF000000 ? ~0U : bits >> 31 != 0 ? ~bits : bits | 0x80000000;
}
KC_HD float score_of(uint32_t rank) { return float_from(rank >> 31 != 0 ? rank & 0x7FFFFFFF : ~rank); }

// The two highest ranks of a group of experts.
struct BestTwo {
  uint32_t first = kOutOfTheRace;
  uint32_t second = kOutOfTheRace;

  KC_HD void add(uint32_t rank) {
    second = greater(second, lesser(first, rank));
    first = greater(first, rank);
  }
};

struct Router {
  bool is_sigmoid;
  bool has_bias;
  int top_k;
  int groups;
  int top_groups;
  float scale;
  bool normalizes;
  float eps;

  KC_HD uint32_t rank(float logit, float bias) const { return rank_of(is_sigmoid ? sigmoid(logit) + bias : logit); }

  KC_HD uint32_t group_rank(const BestTwo& best) const {
    if (!has_bias || best.second == kOutOfTheRace) return best.first;
    return rank_of(score_of(best.first) + score_of(best.second));
  }

  KC_HD bool group_loses(const uint32_t* group_ranks, int group) const {
    int ahead = 0;
    for (int other = 0; other < groups; ++other)
      ahead += (other < group ? group_ranks[other] >= group_ranks[group] : group_ranks[other] > group_ranks[group]);
    return ahead >= top_groups;
  }

  // A pick's weight, before the weights are normalised. `first` is the first pick's logit.
  KC_HD float share(float logit, float first) const {
    if (is_sigmoid) return sigmoid(logit);
    return bits_of(first) == 0xFF800000 ? 0 : falling_exp(logit - first);
  }

  KC_HD bool sums_all_experts() const { return !normalizes && !is_sigmoid; }

  // `total` adds the shares of all experts if sums_all_experts(), and else those of the picks, in their order.
  KC_HD float weight(float own_share, float total) const {
    if (!normalizes && is_sigmoid) return own_share * scale;
    return total == 0 ? 0 : own_share / (eps == 0 ? total : total + eps) * scale;
  }
};

}  // namespace kernelc::numerics
