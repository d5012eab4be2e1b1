// Checks a cluster's accesses to global memory against those of other warps, and of launches that may overlap.
#pragma once

#include <cstring>

#include "tools/ptxsim/execute/global_history.hpp"

namespace kernelc::ptxsim {

struct Launch;
class Warp;

// A cluster's part in its launch's GlobalHistory. It does nothing if the launch keeps none.
class GlobalRaces {
 public:
  explicit GlobalRaces(const Launch& launch);

  void start(uint32_t cluster);

  // The two halves of a fence whose scope is wider than a block.
  void release(Warp& warp);
  void acquire(Warp& warp);
  // Call the first before a strong write, and the second after a strong read.
  void offer(const Warp& warp, uint64_t address);
  void observe(const Warp& warp, uint64_t address);

  // griddepcontrol.
  void wait(Warp& warp);
  void launch_dependents(const Warp& warp);

 private:
  friend class GlobalAccess;

  struct CachedPage {
    uint64_t number = 0;  // No global address is in page 0.
    GlobalHistory::Page* page = nullptr;
  };
  struct State {
    uint32_t cluster = 0;
    uint32_t releasing_warps = 0;  // A mask.
    std::array<const Release*, kMaxWarps> releases{};
    std::array<std::vector<const Offer*>, kMaxWarps> observed{};  // Since the warp's last fence.
    const Acquisition* acquisitions = nullptr;
    bool launched_dependents = false;
  };

  GlobalHistory* history_;
  State state_;
  std::array<CachedPage, 509> pages_{};  // A prime, since strides are often powers of two.
};

// One instruction's access. It gathers neighbouring pieces into sectors, so finish() must follow the last.
class GlobalAccess {
 public:
  GlobalAccess(const Warp& warp, const Access& access);

  void add(int lane, uint64_t address, uint32_t size) {
    while (races_.history_ != nullptr && size != 0) {
      const uint32_t part = std::min<uint32_t>(size, kSectorBytes - address % kSectorBytes);
      changed_ |= gather(lane, address, part);
      address += part;
      size -= part;
    }
  }

  // Does a store within one sector too. That is under the page's lock, so that of two host threads that store the
  // same value, the second always finds it there.
  template <class T>
  void store(int lane, uint64_t address, std::byte* place, T value) {
    if (races_.history_ != nullptr) {
      const uint32_t bytes = gather(lane, address, sizeof value);
      if (std::memcmp(place, &value, sizeof value) != 0) changed_ |= bytes;
    }
    std::memcpy(place, &value, sizeof value);
  }

  void finish();

 private:
  static constexpr uint32_t kSectorBytes = GlobalHistory::kSectorBytes;

  // Returns the piece's mask.
  uint32_t gather(int lane, uint64_t address, uint32_t size) {
    if (address / kSectorBytes != sector_) move_to(lane, address / kSectorBytes);
    const uint32_t bytes = ~0U >> (kSectorBytes - size) << address % kSectorBytes;
    record_.bytes |= bytes;
    return bytes;
  }

  void move_to(int lane, uint64_t sector);
  void record_sector();
  uint32_t conflict_with(const GlobalRecord& earlier) const;
  bool follows(const GlobalRecord& earlier) const;
  void check_overlapping_launches() const;
  [[noreturn]] void fail(const GlobalRecord& earlier, const std::string& author) const;
  [[noreturn]] void fail_within_launch(const GlobalRecord& earlier) const;

  const Warp& warp_;
  GlobalRaces& races_;
  const Overlap::Launches& overlapping_;
  bool is_read_only_;
  GlobalRecord record_;
  uint32_t changed_ = 0;
  uint64_t sector_ = 0;
  int lane_ = 0;  // The first in the sector.
  std::unique_lock<GlobalHistory::Page> page_;
};

}  // namespace kernelc::ptxsim
