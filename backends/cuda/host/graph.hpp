// A recording, as a CUDA graph whose nodes form a chain. It is built node by node, not by capturing a stream: while
// any capture is under way, a cudaDeviceSynchronize on any of the host's threads fails.
#pragma once

#include <kernelc/plugin.hpp>

#include "backends/cuda/host/driver.hpp"

namespace kernelc::cuda {

class Graph : public plugin::Recording {
 public:
  Graph(const Driver& driver, const PrimaryContext& context);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() override;

  // The context must be current for these two.
  CUresult add_kernel(const CUlaunchConfig& config, CUfunction function, void** parameters);
  CUresult add_zeroing(CUdeviceptr memory, size_t bytes);

  void replay(void* stream) override;

 private:
  const Driver& driver_;
  const PrimaryContext& context_;
  CUgraph graph_ = nullptr;
  CUgraphNode last_ = nullptr;
  bool ends_in_kernel_ = false;
  CUgraphExec instantiated_ = nullptr;
};

}  // namespace kernelc::cuda
