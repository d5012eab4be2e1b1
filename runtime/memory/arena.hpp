// Lays buffers out in the workspace. It deals in offsets, and touches no memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>

namespace kernelc::runtime {

class Arena {
 public:
  static constexpr size_t kAlignment = 256;

  // The lowest offset that has room.
  size_t take(size_t bytes) {
    size_t offset = 0;
    for (const auto& [start, end] : taken_) {
      if (start - offset >= room_for(bytes)) break;
      offset = end;
    }
    return take_at(offset, bytes);
  }

  // For an offset that is known to have room.
  size_t take_at(size_t offset, size_t bytes) {
    peak_ = std::max(peak_, taken_[offset] = offset + room_for(bytes));
    return offset;
  }

  void give_back(size_t offset) { taken_.erase(offset); }

  // Gives back all that was taken since `earlier` was copied from this.
  void rewind(const Arena& earlier) { taken_ = earlier.taken_; }

  size_t peak() const { return peak_; }

 private:
  // Even an empty buffer takes room, so that an offset names one buffer.
  static size_t room_for(size_t bytes) {
    return std::max((bytes + kAlignment - 1) / kAlignment, size_t{1}) * kAlignment;
  }
  std::map<size_t, size_t> taken_;  // from start to end
  size_t peak_ = 0;
};

}  // namespace kernelc::runtime
