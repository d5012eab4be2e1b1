// Happens-before between the clusters of a launch, which only global memory can carry.
//
// A Clock covers one cluster. So a fence leaves a copy of its warp's clock, a strong write offers such copies at
// its address, and a strong read followed by a fence acquires them. Each list below grows at its head and never
// changes, so other host threads may follow it.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <unordered_map>

#include "tools/ptxsim/execute/races.hpp"

namespace kernelc::ptxsim {

struct Acquisition;
struct GlobalRecord;

// What a warp knew at a fence.
struct Release {
  uint32_t cluster;
  Clock clock;
  const Acquisition* acquired;  // By any warp of the cluster. The clock tells which of them count.
  const Release* earlier;       // The same warp's.
};

// One of the releases that were offered at an address.
struct Offer {
  const Release* release;
  Access write;  // Which made the offer. Whoever sees it is ordered after it too.
  const Offer* earlier;
};

struct Acquisition {
  Agent agent;
  uint32_t time;
  const Offer* offers;
  const Acquisition* earlier;
};

class ReleaseLog {
 public:
  // These return the lasting copy.
  const Release* add(const Release& release);
  const Acquisition* add(const Acquisition& acquisition);

  void offer(uint64_t address, const Release* release, const Access& write);
  const Offer* offers_at(uint64_t address);

 private:
  std::mutex mutex_;
  std::atomic<bool> has_offers_ = false;
  std::deque<Release> releases_;
  std::deque<Offer> offers_;
  std::deque<Acquisition> acquisitions_;
  std::unordered_map<uint64_t, const Offer*> latest_offers_;
};

// Whether the access is ordered before a warp with that clock, through those acquisitions of the warp's cluster.
bool is_acquired(const GlobalRecord& access, const Acquisition* acquisitions, const Clock& known);

}  // namespace kernelc::ptxsim
