// What one launch has done to global memory. The host threads that run its clusters share it.
//
// As in ThreadSanitizer, a few accesses are remembered for each piece of memory. Forgetting one can hide a race,
// but never invents one.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "tools/ptxsim/execute/releases.hpp"

namespace kernelc::ptxsim {

struct GlobalRecord {
  uint32_t bytes;  // A mask of the sector's. None in a free slot.
  uint32_t cluster;
  uint32_t time;
  uint32_t pc : 22;
  uint32_t flags : 2;  // Access::kWrite and Access::kStrong.
  uint32_t agent : 8;
};

class GlobalHistory {
 public:
  static constexpr uint32_t kSectorBytes = 32;
  static constexpr uint32_t kPageSectors = 512;
  using Sector = std::array<GlobalRecord, 4>;

  struct alignas(64) Page {
    std::array<Sector, kPageSectors> sectors;
    std::atomic<bool> locked;

    void lock();
    void unlock() { locked.store(false, std::memory_order_release); }
  };

  explicit GlobalHistory(std::string_view kernel) : kernel_(kernel) {}
  ~GlobalHistory();

  // Null if the launch has touched too much memory to track more.
  Page* page(uint64_t number);
  // Once the launch is over. Null if it touched nothing nearby.
  const Sector* find(uint64_t sector) const;
  const std::string& kernel() const { return kernel_; }

  ReleaseLog releases;
  std::atomic<bool> waited = false;  // Some thread executed griddepcontrol.wait.
  // Some block did so before griddepcontrol.launch_dependents, so no dependent starts until that wait is over.
  std::atomic<bool> waited_first = false;

 private:
  std::string kernel_;
  std::mutex mutex_;
  std::unordered_map<uint64_t, std::unique_ptr<Page>> pages_;
};

// The earlier launches that a dependent launch may run beside, before and after its griddepcontrol.wait.
struct Overlap {
  using Launches = std::vector<std::shared_ptr<const GlobalHistory>>;

  Launches before_wait;
  Launches after_wait;

  // That of a dependent of `launch`, which ran with this one.
  Overlap behind(const std::shared_ptr<const GlobalHistory>& launch) const;
};

}  // namespace kernelc::ptxsim
