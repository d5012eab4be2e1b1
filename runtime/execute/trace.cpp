#include "runtime/execute/trace.hpp"

// NVTX is headers alone, and comes with the CUDA Toolkit.
#ifdef KERNELC_HAS_NVTX
#include <nvtx3/nvToolsExt.h>
#endif

namespace kernelc::runtime {

#ifdef KERNELC_HAS_NVTX
namespace {

nvtxDomainHandle_t trace_domain() {
  static const nvtxDomainHandle_t domain = nvtxDomainCreateA("kernelc");
  return domain;
}

}  // namespace

void start_tracing() { trace_domain(); }

TraceRange::TraceRange(const std::string& name) {
  const nvtxEventAttributes_t range{.version = NVTX_VERSION,
                                    .size = sizeof range,
                                    .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                    .message = {name.c_str()}};
  nvtxDomainRangePushEx(trace_domain(), &range);
}

TraceRange::~TraceRange() { nvtxDomainRangePop(trace_domain()); }
#else
void start_tracing() {}
TraceRange::TraceRange(const std::string& /*name*/) {}
TraceRange::~TraceRange() = default;
#endif

}  // namespace kernelc::runtime
