// Reads a NumPy array's own fields. A DLPack capsule for each would take as long as a small product.
#pragma once

#include <pybind11/numpy.h>

#include <array>
#include <bit>
#include <optional>

#include "bindings/python/dlpack.hpp"

namespace kernelc::python {

// Room for a view's shape and strides.
using ViewSizes = std::array<int64_t, size_t{2} * KC_MAX_RANK>;

// It views only arrays of a dtype that DLPack has shown it, and leaves anything unusual to DLPack too.
class NumpyViewer {
 public:
  void learn(py::handle value, DLDataType dtype) {
    if (std::string_view(Py_TYPE(value.ptr())->tp_name) != "numpy.ndarray") return;
    array_type_ = Py_TYPE(value.ptr());
    if (known_.size() < kMostKnown && !dtype_of(as_array(value)))
      known_.emplace_back(as_array(value).dtype(), dtype);
  }

  std::optional<Borrowed> view(py::handle value, ViewSizes& sizes) const {
    if (Py_TYPE(value.ptr()) != array_type_) return std::nullopt;
    const py::array array = as_array(value);
    const std::optional<DLDataType> dtype = dtype_of(array);
    const int rank = static_cast<int>(array.ndim());
    if (!dtype || rank > KC_MAX_RANK) return std::nullopt;
    const int shift = std::countr_zero(dtype->bits / 8U);
    for (int axis = 0; axis < rank; ++axis) {
      sizes[axis] = array.shape()[axis];
      sizes[rank + axis] = array.strides()[axis] >> shift;
      if (sizes[rank + axis] << shift != array.strides()[axis]) return std::nullopt;
    }
    const DLTensor tensor{
        const_cast<void*>(array.data()), {kDLCPU, 0}, rank, *dtype, sizes.data(), sizes.data() + rank};
    return Borrowed{array, tensor, !array.writeable()};
  }

 private:
  static constexpr size_t kMostKnown = 16;

  static py::array as_array(py::handle value) { return py::reinterpret_borrow<py::array>(value); }

  std::optional<DLDataType> dtype_of(const py::array& array) const {
    for (const auto& [numpys, dlpacks] : known_) {
      if (numpys.is(array.dtype())) return dlpacks;
    }
    return std::nullopt;
  }

  PyTypeObject* array_type_ = nullptr;
  std::vector<std::pair<py::object, DLDataType>> known_;
};

}  // namespace kernelc::python
