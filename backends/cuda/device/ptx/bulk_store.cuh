// Stores by TMA, from shared to global memory. A thread's stores complete in groups, as those of cp.async do.
#pragma once

#include "backends/cuda/device/mainloop/tma_arguments.hpp"

namespace kernelc::cuda {

// Each thread that wrote what TMA is to read must call it, before it synchronises with the one that starts TMA.
KC_HD void publish_to_tma() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// What lies outside the tensor is dropped.
KC_HD void store_box(const TensorMap& map, int x, int y, int z, uint32_t from) {
  asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.tile.bulk_group [%0, {%1, %2, %3}], [%4];" ::"l"(&map),
               "r"(x), "r"(y), "r"(z), "r"(from)
               : "memory");
}

KC_HD void commit_bulk_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Until no more than `Pending` of the thread's groups still read shared memory.
template <int Pending>
KC_HD void await_bulk_reads() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

// A thread that has started any must call it before it exits.
KC_HD void await_bulk_stores() { asm volatile("cp.async.bulk.wait_group 0;" ::: "memory"); }

}  // namespace kernelc::cuda
