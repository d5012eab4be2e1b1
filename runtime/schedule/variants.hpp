// Picks among the ways in which a plugin can run a launch: one that is forced, else one that was tuned on this kind
// of device, else the plugin's own first choice.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "runtime/schedule/scheduler.hpp"

namespace kernelc::runtime {

struct Variant {
  int32_t id = 0;
  std::string name;
  std::string reason;
};

struct VariantChoice {
  std::vector<Variant> offered;  // may be empty
  size_t chosen = 0;
  std::string_view by;  // "heuristic", "tuning" or "configuration"

  int32_t id() const { return offered.empty() ? 0 : offered[chosen].id; }
};

class Variants {
 public:
  explicit Variants(const Function& function) : function_(function) {}

  // Launches of one op on the same shapes share a choice.
  const VariantChoice& choice_for(const ScheduledLaunch& launch);
  void apply(std::vector<ScheduledLaunch>& launches);
  // For more launches of the same call.
  void extend(std::span<ScheduledLaunch> launches);

  // Throws if the cache can't keep it.
  void store_winner(const ScheduledLaunch& launch, const Variant& winner);

  using Shapes = std::vector<int64_t>;  // the op, then every operand's sizes
  static Shapes shapes_of(const ScheduledLaunch& launch);

 private:
  std::string cache_key(const ScheduledLaunch& launch) const;
  VariantChoice choose(const ScheduledLaunch& launch) const;

  const Function& function_;
  std::map<Shapes, VariantChoice> choices_;
};

}  // namespace kernelc::runtime
