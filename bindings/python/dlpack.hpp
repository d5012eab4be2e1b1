// DLPack's Python capsules, of version 0 and of version 1.
#pragma once

#include <kernelc/kernelc.h>
#include <pybind11/pybind11.h>

#include <vector>

namespace kernelc::python {

namespace py = pybind11;

// The tensor lasts as long as its keeper, which is an array or a capsule that is not consumed.
struct Borrowed {
  py::object keeper;
  DLTensor tensor;
  bool is_read_only;
};

// Takes a capsule, or an array in host memory that can make one.
Borrowed borrow(py::handle value);

// A capsule that keeps `owner` alive until its consumer is done. Strides count elements.
py::capsule make_capsule(py::object owner, DLTensor tensor, std::vector<int64_t> shape,
                         std::vector<int64_t> strides, bool is_versioned, bool is_read_only);

}  // namespace kernelc::python
