// The sizes of the tiles in one nest of Tile steps. They start whole, and are cut until the work fits in the
// workspace.
#pragma once

#include <cstdint>
#include <vector>

#include "plan/plan.hpp"

namespace kernelc::runtime {

class TileSizes {
 public:
  // The size of a tile along an axis of this extent. An axis is registered when it is first asked about.
  int64_t size(const plan::Tile::Axis& axis, int64_t extent);

  // Makes the tiles a little smaller. Returns false if they are already single granules.
  bool cut();

 private:
  struct Entry {
    const plan::Tile::Axis* axis;
    int64_t extent;
    int64_t size;
  };

  std::vector<Entry> entries_;
};

}  // namespace kernelc::runtime
