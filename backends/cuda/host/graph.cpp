#include "backends/cuda/host/graph.hpp"

namespace kernelc::cuda {

Graph::Graph(const Driver& driver, const PrimaryContext& context) : driver_(driver), context_(context) {
  const PrimaryContext::Scope scope(context_);
  driver_.check(driver_.create_graph(&graph_, 0), "create a CUDA graph");
}

Graph::~Graph() {
  context_.dispose([&] {
    if (instantiated_ != nullptr) driver_.destroy_instantiated(instantiated_);
    driver_.destroy_graph(graph_);
  });
}

CUresult Graph::add_kernel(const CUlaunchConfig& config, CUfunction function, void** parameters) {
  const CUDA_KERNEL_NODE_PARAMS kernel{function,         config.gridDimX,       config.gridDimY,
                                       config.gridDimZ,  config.blockDimX,      config.blockDimY,
                                       config.blockDimZ, config.sharedMemBytes, parameters};
  CUgraphNode before = last_;
  CUresult result =
      driver_.add_kernel(&last_, graph_, before == nullptr ? nullptr : &before, before == nullptr ? 0 : 1, &kernel);
  for (const CUlaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    if (result == CUDA_SUCCESS) result = driver_.set_kernel_attribute(last_, attribute.id, &attribute.value);
  }
  return result;
}

CUresult Graph::add_zeroing(CUdeviceptr memory, size_t bytes) {
  if (bytes == 0) return CUDA_SUCCESS;
  const CUDA_MEMSET_NODE_PARAMS fill{.dst = memory, .elementSize = 1, .width = bytes, .height = 1};
  CUgraphNode before = last_;
  return driver_.add_fill(&last_, graph_, before == nullptr ? nullptr : &before, before == nullptr ? 0 : 1, &fill,
                          context_.handle());
}

void Graph::replay(void* stream) {
  const PrimaryContext::Scope scope(context_);
  if (instantiated_ == nullptr) {
    driver_.check(driver_.instantiate_graph(&instantiated_, graph_, 0), "instantiate a CUDA graph");
  }
  driver_.check(driver_.launch_graph(instantiated_, static_cast<CUstream>(stream)), "launch a CUDA graph");
}

}  // namespace kernelc::cuda
