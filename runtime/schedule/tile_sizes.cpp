#include "runtime/schedule/tile_sizes.hpp"

#include <algorithm>

namespace kernelc::runtime {
namespace {

int64_t divide_up(int64_t dividend, int64_t divisor) { return (dividend + divisor - 1) / divisor; }

}  // namespace

int64_t TileSizes::size(const plan::Tile::Axis& axis, int64_t extent) {
  const auto found = std::ranges::find(entries_, &axis, &Entry::axis);
  if (found != entries_.end()) return found->size;
  const int64_t whole = std::max<int64_t>(divide_up(extent, axis.granule), 1) * axis.granule;
  return entries_.emplace_back(Entry{&axis, extent, whole}).size;
}

bool TileSizes::cut() {
  // Cutting a batch repeats no work, so that comes first. Then the longest side is cut, since the work that tiles
  // repeat goes with their surface.
  const auto worth = [](const Entry& entry) {
    return std::tuple(entry.size > entry.axis->granule, entry.axis->granule == 1, entry.size);
  };
  const auto best = std::ranges::max_element(entries_, {}, worth);
  if (best == entries_.end() || best->size == best->axis->granule) return false;
  // Equal parts leave no sliver at the end, and raising their number geometrically keeps the search short.
  const int64_t granule = best->axis->granule;
  const int64_t parts = divide_up(best->extent, best->size);
  const int64_t granules = divide_up(divide_up(best->extent, granule), parts + 1 + parts / 8);
  best->size = std::min(granules * granule, best->size - granule);
  return true;
}

}  // namespace kernelc::runtime
