// Blocks that wait for each other.

// In each of three rounds, every block adds the next block's value to its own. It is right when `planted` is 0.
extern "C" __global__ void adds_neighbours(int* data, int planted) {
  enum { kNoFence = 1, kMissingArrival };
  int* values = data + 1;
  int arrivals = 0;
  const auto synchronize = [&] {
    __syncthreads();
    arrivals += gridDim.x;
    if (threadIdx.x == 0) {
      if (planted != kNoFence) __threadfence();
      if (planted != kMissingArrival || blockIdx.x != 2) atomicAdd(data, 1);
      while (*static_cast<volatile int*>(data) < arrivals) {
      }
      __threadfence();
    }
    __syncthreads();
  };
  const bool leads = threadIdx.x == blockDim.x - 1;
  int own = blockIdx.x;
  for (int round = 0; round < 3; ++round) {
    if (leads) values[blockIdx.x] = own;
    synchronize();
    if (leads) own += values[(blockIdx.x + 1) % gridDim.x];
    synchronize();
  }
  if (leads) values[blockIdx.x] = own;
}
