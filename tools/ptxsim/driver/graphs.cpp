// Entry points that build, capture and launch graphs, and what a capture forbids.
#include "tools/ptxsim/driver/simulator.hpp"

using namespace kernelc::ptxsim;

namespace {

using Capture = CUstream_st::Capture;

thread_local CUstreamCaptureMode thread_capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

bool is_legacy(CUstream stream) { return stream == nullptr || stream == CU_STREAM_LEGACY; }

// Null unless the stream is being captured.
Capture* capture_of(Simulator& simulator, CUstream stream) {
  simulator.check_stream(stream);
  if (is_legacy(stream) || stream == CU_STREAM_PER_THREAD || !stream->capture) return nullptr;
  return &*stream->capture;
}

template <class Forbids>
void forbid_if(Simulator& simulator, const Forbids& forbids, CUresult result, std::string_view action) {
  bool forbidden = false;
  for (const auto& [handle, stream] : simulator.streams.objects) {
    if (stream->capture && forbids(*stream)) forbidden = stream->capture->invalidated = true;
  }
  if (forbidden) throw Fault(result, fmt::format("{} is not allowed while a stream is being captured", action));
}

void forbid_legacy(Simulator& simulator, CUstream stream) {
  const auto waits_for_it = [&](const CUstream_st& other) {
    return is_legacy(stream) && other.blocking && other.context == &simulator.context();
  };
  forbid_if(simulator, waits_for_it, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "using the legacy stream");
}

void add_node(CUgraph_st& graph, CUgraphNode* node, const CUgraphNode* dependencies, size_t count,
              CUgraphNode_st added) {
  require_argument((dependencies != nullptr || count == 0) && node != nullptr, "a node's pointer is null");
  const bool extends_chain = graph.nodes.empty() ? count == 0 : count == 1 && *dependencies == &graph.nodes.back();
  if (!extends_chain) throw Fault(CUDA_ERROR_NOT_SUPPORTED, "only graphs that are one chain are simulated");
  *node = &graph.nodes.emplace_back(std::move(added));
}

// The driver has several versions of the parameters, with the same fields.
template <class Parameters>
CUgraphNode_st kernel_node(Simulator& simulator, const Parameters& p, std::vector<CUlaunchAttribute> attributes) {
  const auto work_with = [p, bytes = packed_parameters(simulator.functions[p.func], p.kernelParams, p.extra)](
                             Simulator& state, std::span<CUlaunchAttribute> given) {
    const CUlaunchConfig config{
        p.gridDimX,  p.gridDimY,       p.gridDimZ, p.blockDimX,  p.blockDimY,
        p.blockDimZ, p.sharedMemBytes, nullptr,    given.data(), static_cast<unsigned>(given.size())};
    return kernel_work(state, config, p.func, bytes);
  };
  return {work_with(simulator, attributes), attributes, work_with};
}

bool is_programmatic(const CUgraphEdgeData& edge) {
  const bool programmatic = edge.type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
  if (edge.to_port != 0 || edge.from_port != (programmatic ? CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC : 0))
    throw Fault(CUDA_ERROR_NOT_SUPPORTED, "an edge with these ports is not simulated");
  return programmatic;
}

}  // namespace

namespace kernelc::ptxsim {

void Simulator::submit(CUstream stream, const Work& work) {
  Capture* capture = capture_of(*this, stream);
  forbid_legacy(*this, stream);
  if (capture == nullptr) {
    const std::pair given(&context(), is_legacy(stream) ? nullptr : stream);
    if (std::exchange(latest_stream, given) != given) end_overlap();
    return work(*this);
  }
  if (capture->invalidated)
    throw Fault(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error ended the capture");
  capture->graph.nodes.push_back({work});
}

void forbid_on_captured(Simulator& simulator, CUstream stream, std::string_view action) {
  simulator.check_stream(stream);
  forbid_legacy(simulator, stream);
  forbid_if(
      simulator, [&](const CUstream_st& other) { return &other == stream; }, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
      action);
}

void forbid_during_any_capture(Simulator& simulator, std::string_view action) {
  const CUctx_st* context = &simulator.context();
  forbid_if(
      simulator, [&](const CUstream_st& stream) { return stream.context == context; },
      CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, action);
}

void forbid_as_unsafe(Simulator& simulator, std::string_view action) {
  const auto forbids = [](const CUstream_st& stream) {
    const Capture& capture = *stream.capture;
    if (capture.mode == CU_STREAM_CAPTURE_MODE_RELAXED || thread_capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
      return false;
    return capture.thread == std::this_thread::get_id() ||
           (capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL);
  };
  forbid_if(simulator, forbids, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, action);
}

}  // namespace kernelc::ptxsim

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode) {
  return driver_call([&](Simulator& simulator) {
    if (is_legacy(hStream))
      throw Fault(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the legacy stream can't be captured");
    if (hStream == CU_STREAM_PER_THREAD) throw Fault(CUDA_ERROR_NOT_SUPPORTED, "capture a stream that was created");
    if (capture_of(simulator, hStream) != nullptr) throw Fault(CUDA_ERROR_ILLEGAL_STATE, "a capture is under way");
    hStream->capture = Capture{mode, std::this_thread::get_id()};
  });
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph* phGraph) {
  return driver_call([&](Simulator& simulator) {
    const Capture* under_way = capture_of(simulator, hStream);
    if (under_way == nullptr) throw Fault(CUDA_ERROR_ILLEGAL_STATE, "no capture is under way");
    if (under_way->mode != CU_STREAM_CAPTURE_MODE_RELAXED && under_way->thread != std::this_thread::get_id())
      throw Fault(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
    Capture capture = *std::exchange(hStream->capture, std::nullopt);
    answer(phGraph, nullptr);
    if (capture.invalidated)
      throw Fault(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error ended the capture");
    *phGraph = simulator.graphs.add(std::make_unique<CUgraph_st>(std::move(capture.graph)));
  });
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus* captureStatus) {
  return driver_call([&](Simulator& simulator) {
    const Capture* capture = capture_of(simulator, hStream);
    answer(captureStatus, capture == nullptr     ? CU_STREAM_CAPTURE_STATUS_NONE
                          : capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                                 : CU_STREAM_CAPTURE_STATUS_ACTIVE);
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  if (mode == nullptr || *mode > CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_ERROR_INVALID_VALUE;
  std::swap(*mode, thread_capture_mode);
  return CUDA_SUCCESS;
}

CUresult cuGraphCreate(CUgraph* phGraph, unsigned int flags) {
  return driver_call([&](Simulator& simulator) {
    require_argument(flags == 0, "a graph has no flags");
    answer(phGraph, simulator.graphs.add(std::make_unique<CUgraph_st>()));
  });
}

CUresult cuGraphDestroy(CUgraph hGraph) {
  return driver_call([&](Simulator& simulator) { simulator.graphs.remove(hGraph); });
}

CUresult cuGraphAddKernelNode(CUgraphNode* phGraphNode, CUgraph hGraph, const CUgraphNode* dependencies,
                              size_t numDependencies, const CUDA_KERNEL_NODE_PARAMS* nodeParams) {
  return driver_call([&](Simulator& simulator) {
    require_argument(nodeParams != nullptr, "the node's parameters are null");
    add_node(simulator.graphs[hGraph], phGraphNode, dependencies, numDependencies,
             kernel_node(simulator, *nodeParams, {}));
  });
}

CUresult cuGraphAddNode_v2(CUgraphNode* phGraphNode, CUgraph hGraph, const CUgraphNode* dependencies,
                           const CUgraphEdgeData* dependencyData, size_t numDependencies,
                           CUgraphNodeParams* nodeParams) {
  return driver_call([&](Simulator& simulator) {
    require_argument(nodeParams != nullptr, "the node's parameters are null");
    if (nodeParams->type != CU_GRAPH_NODE_TYPE_KERNEL)
      throw Fault(CUDA_ERROR_NOT_SUPPORTED, "cuGraphAddNode is simulated only for kernels");
    CUgraph_st& graph = simulator.graphs[hGraph];
    std::vector<CUlaunchAttribute> attributes;
    if (dependencyData != nullptr && numDependencies != 0 && is_programmatic(*dependencyData)) {
      require_argument(!graph.nodes.empty() && graph.nodes.back().work_with,
                       "a programmatic edge must join two kernels");
      attributes.push_back({.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION});
      attributes.back().value.programmaticStreamSerializationAllowed = 1;
    }
    add_node(graph, phGraphNode, dependencies, numDependencies,
             kernel_node(simulator, nodeParams->kernel, attributes));
  });
}

CUresult cuGraphKernelNodeSetAttribute(CUgraphNode hNode, CUkernelNodeAttrID attr,
                                       const CUkernelNodeAttrValue* value) {
  return driver_call([&](Simulator& simulator) {
    require_argument(hNode != nullptr && value != nullptr, "the node or the value is null");
    require_argument(attr != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                     "in a graph, a dependent launch is a kind of edge, not an attribute");
    require_argument(hNode->work_with != nullptr, "the node is not a kernel that was added to its graph");
    std::vector<CUlaunchAttribute> attributes = hNode->attributes;
    attributes.push_back({.id = attr, .value = *value});
    hNode->work = hNode->work_with(simulator, attributes);
    hNode->attributes = std::move(attributes);
  });
}

CUresult cuGraphAddMemsetNode(CUgraphNode* phGraphNode, CUgraph hGraph, const CUgraphNode* dependencies,
                              size_t numDependencies, const CUDA_MEMSET_NODE_PARAMS* memsetParams, CUcontext ctx) {
  return driver_call([&](Simulator& simulator) {
    require_argument(memsetParams != nullptr && memsetParams->width > 0 && ctx != nullptr,
                     "a fill needs a width and a context");
    const CUDA_MEMSET_NODE_PARAMS& p = *memsetParams;
    if (p.height != 1) throw Fault(CUDA_ERROR_NOT_SUPPORTED, "only fills of one row are simulated");
    add_node(simulator.graphs[hGraph], phGraphNode, dependencies, numDependencies,
             {fill_work(p.dst, p.value, p.elementSize, p.width)});
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* phGraphExec, CUgraph hGraph, unsigned long long /*flags*/) {
  return driver_call([&](Simulator& simulator) {
    answer(phGraphExec,
           simulator.instantiated_graphs.add(std::make_unique<CUgraphExec_st>(simulator.graphs[hGraph])));
  });
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) {
  return driver_call([&](Simulator& simulator) {
    forbid_as_unsafe(simulator, "destroying an instantiated graph");
    simulator.instantiated_graphs.remove(hGraphExec);
  });
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
  return driver_call([&](Simulator& simulator) {
    forbid_on_captured(simulator, hStream, "launching a graph");
    simulator.end_overlap();
    for (const CUgraphNode_st& node : simulator.instantiated_graphs[hGraphExec].nodes) node.work(simulator);
    simulator.end_overlap();
  });
}
