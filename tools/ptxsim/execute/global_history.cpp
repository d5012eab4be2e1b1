#include "tools/ptxsim/execute/global_history.hpp"

#include <cstring>
#include <thread>

namespace kernelc::ptxsim {
namespace {

// For 256 MiB of global memory. A page is twice as large as what it describes.
constexpr size_t kMostPages = 16384;
constexpr size_t kMostSparePages = 2048;
constexpr size_t kMostOverlappingLaunches = 8;

// Pages are used again, because fresh host memory costs more than all the checks on it.
struct SparePages {
  std::mutex mutex;
  std::vector<std::unique_ptr<GlobalHistory::Page>> pages;
};

// Never destroyed, like the simulator.
SparePages& spare_pages() {
  static auto& spare = *new SparePages;
  return spare;
}

std::unique_ptr<GlobalHistory::Page> empty_page() {
  SparePages& spare = spare_pages();
  const std::scoped_lock lock(spare.mutex);
  if (spare.pages.empty()) return std::make_unique<GlobalHistory::Page>();
  std::unique_ptr<GlobalHistory::Page> page = std::move(spare.pages.back());
  spare.pages.pop_back();
  std::memset(page->sectors.data(), 0, sizeof page->sectors);
  return page;
}

}  // namespace

void GlobalHistory::Page::lock() {
  while (locked.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
}

GlobalHistory::~GlobalHistory() {
  SparePages& spare = spare_pages();
  const std::scoped_lock lock(spare.mutex);
  for (auto& [number, page] : pages_) {
    if (spare.pages.size() < kMostSparePages) spare.pages.push_back(std::move(page));
  }
}

GlobalHistory::Page* GlobalHistory::page(uint64_t number) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = pages_.find(number); found != pages_.end()) return found->second.get();
  return pages_.size() == kMostPages ? nullptr : pages_.emplace(number, empty_page()).first->second.get();
}

const GlobalHistory::Sector* GlobalHistory::find(uint64_t sector) const {
  const auto found = pages_.find(sector / kPageSectors);
  return found == pages_.end() ? nullptr : &found->second->sectors[sector % kPageSectors];
}

// A wait covers only the launch just ahead. That covers those before it only if it waited too.
Overlap Overlap::behind(const std::shared_ptr<const GlobalHistory>& launch) const {
  Overlap next{launch->waited_first ? after_wait : before_wait, launch->waited ? after_wait : before_wait};
  if (next.before_wait.size() == kMostOverlappingLaunches) next.before_wait.erase(next.before_wait.begin());
  next.before_wait.push_back(launch);
  return next;
}

}  // namespace kernelc::ptxsim
