#include "tools/ptxsim/execute/releases.hpp"

#include <unordered_set>

#include "tools/ptxsim/execute/global_history.hpp"

namespace kernelc::ptxsim {
namespace {

bool covers(const Offer& offer, const GlobalRecord& access) {
  if (offer.release->cluster != access.cluster) return false;
  return access.time <= offer.release->clock[access.agent] ||
         ((access.flags & Access::kStrong) && access.agent == offer.write.agent && access.time <= offer.write.time);
}

// Stops at the first offer that is accepted.
template <class Accept>
bool any_offer(const Acquisition* acquisition, const Clock& known, Accept accept) {
  for (; acquisition != nullptr; acquisition = acquisition->earlier) {
    if (acquisition->time > known[acquisition->agent]) continue;
    for (const Offer* offer = acquisition->offers; offer != nullptr; offer = offer->earlier) {
      if (accept(*offer)) return true;
    }
  }
  return false;
}

}  // namespace

const Release* ReleaseLog::add(const Release& release) {
  const std::scoped_lock lock(mutex_);
  return &releases_.emplace_back(release);
}

const Acquisition* ReleaseLog::add(const Acquisition& acquisition) {
  const std::scoped_lock lock(mutex_);
  return &acquisitions_.emplace_back(acquisition);
}

void ReleaseLog::offer(uint64_t address, const Release* release, const Access& write) {
  const std::scoped_lock lock(mutex_);
  const Offer*& latest = latest_offers_[address];
  latest = &offers_.emplace_back(Offer{release, write, latest});
  has_offers_ = true;
}

const Offer* ReleaseLog::offers_at(uint64_t address) {
  if (!has_offers_) return nullptr;
  const std::scoped_lock lock(mutex_);
  const auto found = latest_offers_.find(address);
  return found == latest_offers_.end() ? nullptr : found->second;
}

bool is_acquired(const GlobalRecord& access, const Acquisition* acquisitions, const Clock& known) {
  // Nearly always one step is enough, and that needs no search.
  if (any_offer(acquisitions, known, [&](const Offer& offer) { return covers(offer, access); })) return true;
  std::unordered_set<const Release*> seen;
  std::vector<const Release*> pending;
  const auto visit = [&](const Offer& offer) {
    if (seen.insert(offer.release).second) pending.push_back(offer.release);
    return covers(offer, access);
  };
  any_offer(acquisitions, known, visit);
  while (!pending.empty()) {
    const Release& release = *pending.back();
    pending.pop_back();
    if (any_offer(release.acquired, release.clock, visit)) return true;
  }
  return false;
}

}  // namespace kernelc::ptxsim
