// The state behind the entry points, and the wrapper that every one of them runs in.
#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <span>
#include <thread>

#include "tools/ptxsim/decode/symbols.hpp"
#include "tools/ptxsim/device/architecture.hpp"
#include "tools/ptxsim/device/fault.hpp"
#include "tools/ptxsim/execute/launch.hpp"

namespace kernelc::ptxsim {
struct Simulator;
// What is queued on a stream. It owns its parameters, and looks its handles and addresses up when it runs.
using Work = std::function<void(Simulator&)>;
}  // namespace kernelc::ptxsim

// The driver's opaque handles.
struct CUctx_st {
  int device = 0;
  int references = 0;
};

struct CUgraphNode_st {
  kernelc::ptxsim::Work work;
  // These two are a kernel's.
  std::vector<CUlaunchAttribute> attributes{};
  std::function<kernelc::ptxsim::Work(kernelc::ptxsim::Simulator&, std::span<CUlaunchAttribute>)> work_with{};
};

// Each node depends on the one before it.
struct CUgraph_st {
  std::list<CUgraphNode_st> nodes;
};

struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
  struct Capture {
    CUstreamCaptureMode mode;
    std::thread::id thread;
    CUgraph_st graph{};
    bool invalidated = false;
  };

  CUcontext context;
  bool blocking;  // it is ordered with the legacy stream
  std::optional<Capture> capture{};
};

struct CUevent_st {
  std::optional<std::chrono::steady_clock::time_point> recorded;
};

struct CUfunc_st {
  CUmodule module;
  const kernelc::ptxsim::FunctionSyntax* syntax;
  std::optional<kernelc::ptxsim::Program> program;  // Decoded when first needed.
  std::optional<uint32_t> dynamic_shared_limit;
};

struct CUmod_st {
  CUcontext context;
  std::string text;
  kernelc::ptxsim::ModuleSyntax syntax;
  kernelc::ptxsim::GlobalAddresses globals;
};

namespace kernelc::ptxsim {

// The live objects of one kind. A stale or made-up handle is an error, not a crash.
template <class T>
class Handles {
 public:
  T* add(std::unique_ptr<T> object) {
    T* handle = object.get();
    objects[handle] = std::move(object);
    return handle;
  }
  T& operator[](T* handle) const {
    if (!objects.contains(handle))
      throw Fault(CUDA_ERROR_INVALID_HANDLE, "the handle is not that of a live object");
    return *handle;
  }
  void remove(T* handle) { objects.erase(&(*this)[handle]); }

  std::map<T*, std::unique_ptr<T>> objects;
};

// A failure that a test has asked for.
struct Injection {
  uint64_t countdown = 0;

  void count(CUresult result) {
    if (countdown == 0) return;
    if (--countdown == 0) throw Fault(result, "this failure was injected");
  }
};

struct Simulator {
  Simulator();

  CUctx_st& primary_context(CUdevice device);
  // The calling thread's context.
  CUctx_st& context() const;
  void check_stream(CUstream stream) const;
  // Does the work, unless the stream is being captured.
  void submit(CUstream stream, const Work& work);
  // For whatever waits until the kernels so far have ended, as all but a dependent launch does.
  void end_overlap() { overlap = {}; }

  bool initialised = false;
  Options options;
  Injection failing_allocation;
  Injection failing_launch;
  Injection starved_launch;
  DeviceMemory memory;
  // What a dependent launch on the latest stream may run beside.
  std::pair<CUcontext, CUstream> latest_stream;
  Overlap overlap;
  std::array<CUctx_st, kArchitectures.size()> contexts;
  Handles<CUstream_st> streams;
  Handles<CUgraph_st> graphs;
  Handles<CUgraphExec_st> instantiated_graphs;
  Handles<CUevent_st> events;
  Handles<CUmod_st> modules;
  Handles<CUfunc_st> functions;
  std::map<std::string, ptxsim_counters> counters;
  // By a kernel's name and the size of its module's PTX, since generated kernels share names.
  std::map<std::pair<std::string, size_t>, std::vector<uint64_t>> visits;
  std::string report;
};

std::vector<CUcontext>& context_stack();
const Architecture& architecture_of(CUdevice device);
const Program& program_of(CUfunc_st& function);
// For Launch::visits. Null unless a profile is asked for.
uint64_t* visits_of(Simulator& simulator, const CUfunc_st& function);

std::vector<std::byte> packed_parameters(CUfunc_st& kernel, void** values, void** extra);
Work kernel_work(Simulator& simulator, const CUlaunchConfig& config, CUfunction kernel,
                 std::vector<std::byte> parameters);
Work fill_work(CUdeviceptr address, uint32_t value, size_t element_bytes, size_t count);

// These fail as a driver does when a capture forbids `action`, and invalidate that capture.
void forbid_on_captured(Simulator& simulator, CUstream stream, std::string_view action);
void forbid_during_any_capture(Simulator& simulator, std::string_view action);
// For the calls that the driver's manual names potentially unsafe: the capture's mode decides.
void forbid_as_unsafe(Simulator& simulator, std::string_view action);

// Runs the body under the library's lock, and turns a fault into its result and a report.
CUresult with_simulator(const std::function<void(Simulator&)>& body);
// The same, for calls that need cuInit first.
CUresult driver_call(const std::function<void(Simulator&)>& body);

template <class T, class Value>
void answer(T* out, const Value& value) {
  require_argument(out != nullptr, "the pointer for the result is null");
  *out = static_cast<T>(value);
}

}  // namespace kernelc::ptxsim
