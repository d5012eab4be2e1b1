#include "tools/ptxsim/execute/global_races.hpp"

#include "tools/ptxsim/execute/cluster.hpp"

namespace kernelc::ptxsim {
namespace {

const char* verb(const GlobalRecord& access) { return access.flags & Access::kWrite ? "write" : "read"; }

// Which slot of a sector a new access takes: the lowest.
int worth(const GlobalRecord& slot) { return slot.bytes == 0 ? 0 : slot.flags & Access::kWrite ? 2 : 1; }

}  // namespace

GlobalRaces::GlobalRaces(const Launch& launch) : history_(launch.history) {}

void GlobalRaces::start(uint32_t cluster) { state_ = {.cluster = cluster}; }

void GlobalRaces::release(Warp& warp) {
  if (history_ == nullptr) return;
  const Release*& latest = state_.releases[warp.agent()];
  latest = history_->releases.add(Release{state_.cluster, warp.clock, state_.acquisitions, latest});
  state_.releasing_warps |= 1U << warp.agent();
}

void GlobalRaces::acquire(Warp& warp) {
  for (const Offer* offers : std::exchange(state_.observed[warp.agent()], {})) {
    warp.tick();
    state_.acquisitions =
        history_->releases.add(Acquisition{warp.agent(), warp.clock[warp.agent()], offers, state_.acquisitions});
  }
}

// Another warp's fence counts too, if a barrier lies between it and this write.
void GlobalRaces::offer(const Warp& warp, uint64_t address) {
  for_lanes(state_.releasing_warps, [&](int agent) {
    const Release* release = state_.releases[agent];
    while (release != nullptr && release->clock[agent] > warp.clock[agent]) release = release->earlier;
    if (release != nullptr) history_->releases.offer(address, release, warp.access(Access::kStrong, 0));
  });
}

void GlobalRaces::observe(const Warp& warp, uint64_t address) {
  const Offer* offers = history_ == nullptr ? nullptr : history_->releases.offers_at(address);
  std::vector<const Offer*>& observed = state_.observed[warp.agent()];
  if (offers != nullptr && (observed.empty() || observed.back() != offers)) observed.push_back(offers);
}

void GlobalRaces::wait(Warp& warp) {
  warp.clock[kPriorGrids] = 1;
  if (history_ == nullptr || history_->waited_first) return;
  history_->waited = true;
  if (!state_.launched_dependents) history_->waited_first = true;
}

void GlobalRaces::launch_dependents(const Warp& warp) {
  if (warp.clock[kPriorGrids] == 0) state_.launched_dependents = true;
}

GlobalAccess::GlobalAccess(const Warp& warp, const Access& access)
    : warp_(warp),
      races_(warp.block().cluster().global_races),
      overlapping_(warp.clock[kPriorGrids] == 0 ? warp.block().launch().overlap.before_wait
                                                : warp.block().launch().overlap.after_wait),
      is_read_only_((access.flags & Access::kReadOnly) != 0),
      record_{0,
              races_.state_.cluster,
              access.time,
              access.pc,
              static_cast<uint32_t>(access.flags & (Access::kWrite | Access::kStrong)),
              access.agent} {}

void GlobalAccess::finish() {
  record_sector();
  sector_ = 0;
  page_ = {};
}

void GlobalAccess::move_to(int lane, uint64_t sector) {
  record_sector();
  lane_ = lane;
  const uint64_t number = sector / GlobalHistory::kPageSectors;
  if (std::exchange(sector_, sector) / GlobalHistory::kPageSectors == number) return;
  page_ = {};
  GlobalRaces::CachedPage& cached = races_.pages_[number % races_.pages_.size()];
  if (cached.number != number) cached = {number, races_.history_->page(number)};
  if (cached.page != nullptr) page_ = std::unique_lock(*cached.page);
}

// The bytes on which the two accesses need an order. Two writes of the same value need none.
uint32_t GlobalAccess::conflict_with(const GlobalRecord& earlier) const {
  if (!((earlier.flags | record_.flags) & Access::kWrite) || (earlier.flags & record_.flags & Access::kStrong))
    return 0;
  return earlier.bytes & (earlier.flags & record_.flags & Access::kWrite ? changed_ : record_.bytes);
}

bool GlobalAccess::follows(const GlobalRecord& earlier) const {
  if (earlier.cluster == record_.cluster &&
      (earlier.agent == record_.agent || earlier.time <= warp_.clock[earlier.agent])) {
    return true;
  }
  return is_acquired(earlier, races_.state_.acquisitions, warp_.clock);
}

void GlobalAccess::record_sector() {
  if (record_.bytes != 0 && page_) {
    if (!overlapping_.empty()) check_overlapping_launches();
    GlobalHistory::Sector& slots = page_.mutex()->sectors[sector_ % GlobalHistory::kPageSectors];
    GlobalRecord* chosen = nullptr;
    for (GlobalRecord& earlier : slots) {
      if (conflict_with(earlier) != 0 && (is_read_only_ || !follows(earlier))) fail_within_launch(earlier);
      // An ordinary write stands in for all that is ordered before it, and any access for its agent's like ones.
      const bool is_alike =
          earlier.cluster == record_.cluster && earlier.agent == record_.agent && earlier.flags == record_.flags;
      if (is_alike && earlier.time == record_.time) chosen = &earlier;
      if (is_alike || record_.flags == Access::kWrite) earlier.bytes &= ~record_.bytes;
    }
    if (chosen != nullptr) {
      record_.bytes |= chosen->bytes;
    } else {
      chosen = std::ranges::min_element(slots, {}, worth);
    }
    if (worth(*chosen) <= worth(record_)) *chosen = record_;
  }
  record_.bytes = changed_ = 0;
}

void GlobalAccess::check_overlapping_launches() const {
  for (const std::shared_ptr<const GlobalHistory>& launch : overlapping_) {
    const GlobalHistory::Sector* slots = launch->find(sector_);
    if (slots == nullptr) continue;
    for (const GlobalRecord& earlier : *slots) {
      if (conflict_with(earlier) == 0) continue;
      fail(earlier, fmt::format("kernel {}, which may still be running: {}", launch->kernel(),
                                warp_.clock[kPriorGrids] == 0
                                    ? "missing griddepcontrol.wait"
                                    : "a kernel between the two never executes griddepcontrol.wait"));
    }
  }
}

void GlobalAccess::fail(const GlobalRecord& earlier, const std::string& author) const {
  const uint64_t address = sector_ * kSectorBytes + std::countr_zero(conflict_with(earlier));
  warp_.fail(
      CUDA_ERROR_LAUNCH_FAILED, lane_,
      fmt::format("race on global memory at offset {} of an allocation: this {} is not ordered after the {} by {}",
                  address - warp_.block().launch().memory.nearest(address)->address, verb(record_), verb(earlier),
                  author));
}

void GlobalAccess::fail_within_launch(const GlobalRecord& earlier) const {
  const Launch& launch = warp_.block().launch();
  const uint32_t warps = launch.block_warps();
  const uint64_t first_block = uint64_t{earlier.cluster} * launch.cluster_blocks;
  const std::string author =
      earlier.agent < kMaxWarps
          ? fmt::format("warp {} of block {}", earlier.agent % warps, first_block + earlier.agent / warps)
          : fmt::format("a bulk copy that is not known to have finished, in the cluster of block {}", first_block);
  fail(earlier, fmt::format("{}{}\n  made at {}", author,
                            is_read_only_ ? ", since ld.global.nc need not see its own kernel's writes" : "",
                            warp_.block().describe(earlier.pc)));
}

}  // namespace kernelc::ptxsim
