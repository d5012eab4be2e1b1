#include "bindings/python/dlpack.hpp"

#include <memory>

namespace kernelc::python {
namespace {

// DLPack 1's DLManagedTensorVersioned, which older headers lack.
struct Versioned {
  uint32_t major;
  uint32_t minor;
  void* manager_ctx;
  void (*deleter)(Versioned*);
  uint64_t flags;
  DLTensor dl_tensor;
};

constexpr uint64_t kReadOnly = 1;

template <class Managed>
constexpr const char* kCapsuleName = std::is_same_v<Managed, Versioned> ? "dltensor_versioned" : "dltensor";

// Null if the capsule is of another kind, or has been consumed.
template <class Managed>
Managed* held_by(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kCapsuleName<Managed>) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, kCapsuleName<Managed>));
}

py::object ask_for_capsule(py::handle array) {
  // Never freed, since the interpreter may be gone by then.
  static PyObject* const method = PyUnicode_InternFromString("__dlpack__");
  static PyObject* const keywords = Py_BuildValue("(N)", PyUnicode_InternFromString("max_version"));
  static PyObject* const version = Py_BuildValue("(ii)", 1, 0);
  PyObject* const arguments[] = {array.ptr(), version};
  PyObject* capsule = PyObject_VectorcallMethod(method, arguments, 1, keywords);
  if (capsule == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(capsule);
}

template <class Managed>
py::capsule capsule_of(Managed managed, py::object owner, std::vector<int64_t> shape,
                       std::vector<int64_t> strides) {
  struct Export {
    Managed managed;
    py::object owner;
    std::vector<int64_t> shape;
    std::vector<int64_t> strides;
  };
  auto* made = new Export{managed, std::move(owner), std::move(shape), std::move(strides)};
  made->managed.dl_tensor.ndim = static_cast<int>(made->shape.size());
  made->managed.dl_tensor.shape = made->shape.data();
  made->managed.dl_tensor.strides = made->strides.data();
  made->managed.manager_ctx = made;
  // A consumer may call this from any thread, and after Python has ended.
  made->managed.deleter = [](Managed* self) {
    if (Py_IsInitialized() == 0) return;
    const py::gil_scoped_acquire gil;
    delete static_cast<Export*>(self->manager_ctx);
  };
  const PyCapsule_Destructor unless_consumed = [](PyObject* capsule) {
    if (auto* unused = held_by<Managed>(capsule)) unused->deleter(unused);
  };
  return py::capsule(&made->managed, kCapsuleName<Managed>, unless_consumed);
}

}  // namespace

Borrowed borrow(py::handle value) {
  py::object capsule =
      PyCapsule_CheckExact(value.ptr()) ? py::reinterpret_borrow<py::object>(value) : ask_for_capsule(value);
  if (const auto* managed = held_by<Versioned>(capsule.ptr())) {
    if (managed->major != 1)
      throw py::buffer_error("its DLPack has major version " + std::to_string(managed->major));
    return {std::move(capsule), managed->dl_tensor, (managed->flags & kReadOnly) != 0};
  }
  const auto* managed = held_by<DLManagedTensor>(capsule.ptr());
  if (managed == nullptr) throw py::buffer_error("its capsule is not DLPack's, or has been used");
  return {std::move(capsule), managed->dl_tensor, false};
}

py::capsule make_capsule(py::object owner, DLTensor tensor, std::vector<int64_t> shape,
                         std::vector<int64_t> strides, bool is_versioned, bool is_read_only) {
  if (!is_versioned)
    return capsule_of(DLManagedTensor{tensor}, std::move(owner), std::move(shape), std::move(strides));
  return capsule_of(Versioned{.major = 1, .minor = 1, .flags = is_read_only ? kReadOnly : 0, .dl_tensor = tensor},
                    std::move(owner), std::move(shape), std::move(strides));
}

}  // namespace kernelc::python
