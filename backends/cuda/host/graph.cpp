#include "backends/cuda/host/graph.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace kernelc::cuda {
namespace {

// In a graph this is no attribute, but a kind of edge, which can only join two kernels.
bool makes_dependent(const CUlaunchAttribute& attribute) {
  return attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
}

template <class Node>
Node node_of(const CUlaunchConfig& config, CUfunction function, void** parameters) {
  return {function,         config.gridDimX,  config.gridDimY,       config.gridDimZ, config.blockDimX,
          config.blockDimY, config.blockDimZ, config.sharedMemBytes, parameters};
}

}  // namespace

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
  const std::span attributes(config.attrs, config.numAttrs);
  CUgraphNode before = last_;
  CUresult result{};
  if (std::exchange(ends_in_kernel_, true) && std::ranges::any_of(attributes, makes_dependent)) {
    CUgraphNodeParams node;
    std::memset(&node, 0, sizeof node);  // the driver wants zeros in the rest of the union too
    node.type = CU_GRAPH_NODE_TYPE_KERNEL;
    node.kernel = node_of<CUDA_KERNEL_NODE_PARAMS_v3>(config, function, parameters);
    const CUgraphEdgeData edge{.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                               .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    result = driver_.add_node(&last_, graph_, &before, &edge, 1, &node);
  } else {
    const auto node = node_of<CUDA_KERNEL_NODE_PARAMS>(config, function, parameters);
    result =
        driver_.add_kernel(&last_, graph_, before == nullptr ? nullptr : &before, before == nullptr ? 0 : 1, &node);
  }
  for (const CUlaunchAttribute& attribute : attributes) {
    if (result == CUDA_SUCCESS && !makes_dependent(attribute))
      result = driver_.set_kernel_attribute(last_, attribute.id, &attribute.value);
    // The driver does not promise that a cooperative node takes programmatic edges.
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) ends_in_kernel_ = false;
  }
  return result;
}

CUresult Graph::add_zeroing(CUdeviceptr memory, size_t bytes) {
  if (bytes == 0) return CUDA_SUCCESS;
  const CUDA_MEMSET_NODE_PARAMS fill{.dst = memory, .elementSize = 1, .width = bytes, .height = 1};
  CUgraphNode before = last_;
  ends_in_kernel_ = false;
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
