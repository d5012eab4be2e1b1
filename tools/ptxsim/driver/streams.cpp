// Entry points for streams and events. All work is done within the call that asks for it, so nothing is ever
// pending.
#include "tools/ptxsim/driver/simulator.hpp"

using namespace kernelc::ptxsim;

CUresult cuStreamCreate(CUstream* phStream, unsigned int Flags) {
  return driver_call([&](Simulator& simulator) {
    const bool blocking = (Flags & CU_STREAM_NON_BLOCKING) == 0;
    answer(phStream, simulator.streams.add(std::make_unique<CUstream_st>(&simulator.context(), blocking)));
  });
}

CUresult cuStreamDestroy(CUstream hStream) {
  return driver_call([&](Simulator& simulator) { simulator.streams.remove(hStream); });
}

CUresult cuStreamSynchronize(CUstream hStream) {
  return driver_call([&](Simulator& simulator) {
    forbid_on_captured(simulator, hStream, "waiting for it");
    simulator.end_overlap();
  });
}

CUresult cuStreamQuery(CUstream hStream) { return cuStreamSynchronize(hStream); }

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned int /*Flags*/) {
  return driver_call([&](Simulator& simulator) {
    simulator.check_stream(hStream);
    simulator.events[hEvent];
  });
}

CUresult cuEventCreate(CUevent* phEvent, unsigned int /*Flags*/) {
  return driver_call([&](Simulator& simulator) {
    simulator.context();
    answer(phEvent, simulator.events.add(std::make_unique<CUevent_st>()));
  });
}

CUresult cuEventDestroy(CUevent hEvent) {
  return driver_call([&](Simulator& simulator) { simulator.events.remove(hEvent); });
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
  return driver_call([&](Simulator& simulator) {
    forbid_on_captured(simulator, hStream, "on the simulator, recording an event");
    simulator.events[hEvent].recorded = std::chrono::steady_clock::now();
  });
}

CUresult cuEventSynchronize(CUevent hEvent) {
  return driver_call([&](Simulator& simulator) {
    simulator.events[hEvent];
    simulator.end_overlap();
  });
}

CUresult cuEventQuery(CUevent hEvent) { return cuEventSynchronize(hEvent); }

// This is the host's time spent simulating. It lets timing code run, and says nothing of a GPU.
CUresult cuEventElapsedTime(float* pMilliseconds, CUevent hStart, CUevent hEnd) {
  return driver_call([&](Simulator& simulator) {
    const auto start = simulator.events[hStart].recorded;
    const auto end = simulator.events[hEnd].recorded;
    if (!start || !end) throw Fault(CUDA_ERROR_INVALID_HANDLE, "an event has not been recorded");
    answer(pMilliseconds, std::chrono::duration<float, std::milli>(*end - *start).count());
  });
}
