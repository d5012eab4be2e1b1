// An instance that takes Python's values. _native.pyi states their forms, and each method's contract.
#pragma once

#include <deque>
#include <kernelc/kernelc.hpp>
#include <map>

#include "bindings/python/numpy_view.hpp"

namespace kernelc::python {

class PythonInstance {
 public:
  PythonInstance(const Function& function, Device device);

  void bind(size_t index, py::handle value);
  py::tuple plan(const py::tuple& arguments, const py::tuple& shaped, bool with_workspace);
  void prepare(const py::tuple& arguments, uintptr_t stream);
  void launch(const py::tuple& arguments, const py::tuple& results, uintptr_t stream, py::handle workspace,
              size_t workspace_bytes, bool check);

  Instance& instance() { return instance_; }

 private:
  // Values, and all that they point to.
  struct Values {
    std::vector<kc_value> values;
    std::vector<py::object> keepers;
    std::deque<kc_pattern> patterns;
    std::deque<ViewSizes> sizes;
    NumpyViewer numpy;

    void clear();
    DLTensor add_tensor(py::handle value, const kc_parameter& parameter, bool is_result);
    void add(py::handle value, const kc_parameter& parameter, bool is_result);
  };
  // Holds the values of one call.
  class Call;

  Function function_;
  Device device_;
  Instance instance_;
  std::vector<const kc_parameter*> unbound_;
  std::map<size_t, Values> bound_;
  Values current_;  // a member only so that a call need not allocate
  std::vector<int64_t> planned_for_;
  py::object plan_;
};

}  // namespace kernelc::python
