// The library's one Simulator: its settings, its lock and its reports.
#include "tools/ptxsim/driver/simulator.hpp"

#include <cstdio>
#include <mutex>
#include <thread>

#include "tools/ptxsim/device/machine.hpp"
#include "tools/ptxsim/device/settings.hpp"

namespace kernelc::ptxsim {
namespace {

constexpr uint64_t kDefaultMemoryMib = 8192;

void report(Simulator* simulator, const char* text) {
  std::fprintf(stderr, "ptxsim: %s\n", text);
  if (simulator != nullptr) simulator->report = text;
}

}  // namespace

Simulator::Simulator() : memory(number_setting("PTXSIM_MEMORY_MIB", kDefaultMemoryMib) << 20) {
  const std::string_view completion = setting("PTXSIM_COMPLETION");
  require_argument(completion.empty() || completion == "late" || completion == "early",
                   "PTXSIM_COMPLETION must be 'late' or 'early'");
  options.completion = completion == "early" ? PTXSIM_COMPLETE_EARLY : PTXSIM_COMPLETE_LATE;
  options.seed = number_setting("PTXSIM_SEED", 0);
  options.host_threads = number_setting("PTXSIM_THREADS", std::thread::hardware_concurrency());
  options.finds_global_races = number_setting("PTXSIM_GLOBAL_RACES", 1) != 0;
  failing_allocation = {number_setting("PTXSIM_FAIL_ALLOCATION", 0)};
  failing_launch = {number_setting("PTXSIM_FAIL_LAUNCH", 0)};
  for (size_t device = 0; device < machine().devices.size(); ++device) contexts[device].device = device;
}

const Architecture& architecture_of(CUdevice device) {
  if (device < 0 || std::cmp_greater_equal(device, machine().devices.size())) {
    throw Fault(CUDA_ERROR_INVALID_DEVICE, fmt::format("there is no device {}", device));
  }
  return machine().devices[device];
}

CUctx_st& Simulator::primary_context(CUdevice device) {
  architecture_of(device);
  return contexts[device];
}

std::vector<CUcontext>& context_stack() {
  thread_local std::vector<CUcontext> stack;
  return stack;
}

CUctx_st& Simulator::context() const {
  if (context_stack().empty() || context_stack().back()->references == 0) {
    throw Fault(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  }
  return *context_stack().back();
}

void Simulator::check_stream(CUstream stream) const {
  const CUctx_st& current = context();
  if (stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) return;
  if (streams[stream].context != &current)
    throw Fault(CUDA_ERROR_INVALID_HANDLE, "the stream is of another context");
}

CUresult with_simulator(const std::function<void(Simulator&)>& body) {
  static std::mutex mutex;
  // A host may free device memory in its own destructors, so the state must outlast them.
  static Simulator* simulator = nullptr;
  const std::scoped_lock lock(mutex);
  try {
    if (simulator == nullptr) simulator = new Simulator;
    body(*simulator);
    return CUDA_SUCCESS;
  } catch (const Fault& fault) {
    report(simulator, fault.what());
    return fault.result();
  } catch (const std::bad_alloc&) {
    report(simulator, "the host is out of memory");
    return CUDA_ERROR_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    report(simulator, error.what());
    return CUDA_ERROR_UNKNOWN;
  }
}

CUresult driver_call(const std::function<void(Simulator&)>& body) {
  return with_simulator([&](Simulator& simulator) {
    if (!simulator.initialised) throw Fault(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
    body(simulator);
  });
}

}  // namespace kernelc::ptxsim
