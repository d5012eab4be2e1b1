// Letting go of the GIL in a thread that may outlive Python.
#pragma once

#include <cxxabi.h>
#include <pybind11/pybind11.h>
#include <unistd.h>

namespace kernelc::python {

// Unlike pybind11's guard, it lets the process end while a daemon thread is in a call.
class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() { take(); }

  // Runs Python's signal handlers, and says whether one raised.
  bool has_signal_raised() {
    take();
    const bool raised = PyErr_CheckSignals() != 0;
    thread_ = PyEval_SaveThread();
    return raised;
  }

 private:
  // Once Python is ending, it unwinds a thread that asks for the GIL, which aborts in a destructor or a C callback.
  // So the thread waits for the process to end, as it does by itself from Python 3.14 on.
  void take() const {
    try {
      PyEval_RestoreThread(thread_);
    } catch (const abi::__forced_unwind&) {
      for (;;) pause();
    }
  }

  PyThreadState* thread_ = PyEval_SaveThread();
};

}  // namespace kernelc::python
