// Shared memory by its 32-bit addresses, and the copies that cp.async makes into it.
#pragma once

#include "backends/cuda/device/block.cuh"

namespace kernelc::cuda {

KC_HD uint32_t dynamic_shared_address() {
  extern __shared__ __align__(128) uint8_t block_memory[];
  return static_cast<uint32_t>(__cvta_generic_to_shared(block_memory));
}

template <class T>
KC_HD T load_shared(uint32_t address) {
  return *static_cast<const T*>(__cvta_shared_to_generic(address));
}

template <class T>
KC_HD void store_shared(uint32_t address, const T& value) {
  *static_cast<T*>(__cvta_shared_to_generic(address)) = value;
}

// NOLINTBEGIN(bugprone-branch-clone): the check does not read the text of inline assembly.
// Reads the first `read` bytes, and fills the rest with zeros.
template <int Bytes>
KC_HD void copy_part_async(uint32_t to, const void* from, int read) {
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(read)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(to), "l"(from), "r"(read), "n"(Bytes)
                 : "memory");
  }
}
// NOLINTEND(bugprone-branch-clone)

template <int Bytes>
KC_HD void copy_async(uint32_t to, const void* from, bool inside) {
  copy_part_async<Bytes>(to, from, inside ? Bytes : 0);
}

KC_HD void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Until no more than `Pending` of the thread's groups are unfinished.
template <int Pending>
KC_HD void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

}  // namespace kernelc::cuda
