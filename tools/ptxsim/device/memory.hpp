// Global memory, and the layout of the generic address space.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

namespace kernelc::ptxsim {

// Fresh memory and registers are filled with this byte: a NaN in every float format, and never part of an address.
inline constexpr int kPoison = 0xff;

// No generic address is a valid host address, so a host that dereferences one stops at once.
inline constexpr uint64_t kSharedWindow = uint64_t{1} << 48;
inline constexpr uint64_t kLocalWindow = uint64_t{2} << 48;
inline constexpr uint64_t kParamWindow = uint64_t{3} << 48;
inline constexpr uint64_t kGlobalWindow = uint64_t{1} << 52;
constexpr bool in_window(uint64_t address, uint64_t window) { return (address - window) >> 32 == 0; }

// A block's shared memory starts after the part that the driver keeps.
inline constexpr uint32_t kSharedBase = 1024;
// As on the hardware, an address in shared memory has its block's rank in the cluster from this bit on.
inline constexpr int kRankShift = 24;

struct Allocation {
  uint64_t address = 0;
  uint64_t size = 0;
  int device = 0;
  std::unique_ptr<std::byte[]> bytes;  // Null once freed.
};

// Each allocation has 64 GiB of addresses to itself, so an overrun never lands in a neighbour.
class DeviceMemory {
 public:
  explicit DeviceMemory(uint64_t capacity) : capacity_(capacity) {}

  uint64_t allocate(int device, uint64_t size);
  void free(uint64_t address);
  uint64_t capacity() const { return capacity_; }
  uint64_t available(int device) const;

  // The allocation, live or freed, that the address is nearest to.
  const Allocation* nearest(uint64_t address) const {
    const uint64_t index = (address - kGlobalWindow) >> kRegionBits;
    return index < regions_.size() ? &regions_[index] : nullptr;
  }

  // Where the range lies on the host, or null unless all of it is allocated.
  std::byte* find(uint64_t address, uint64_t size) const {
    const Allocation* allocation = nearest(address);
    if (allocation == nullptr || !allocation->bytes) return nullptr;
    const uint64_t offset = address - allocation->address;
    return offset <= allocation->size && size <= allocation->size - offset ? &allocation->bytes[offset] : nullptr;
  }

  // Why `find` fails.
  std::string explain(uint64_t address, uint64_t size) const;

 private:
  static constexpr int kRegionBits = 36;

  uint64_t capacity_;
  std::vector<Allocation> regions_;
  std::deque<size_t> freed_;
};

}  // namespace kernelc::ptxsim
