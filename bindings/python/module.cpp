// kernelc._native: the embedding API, as thinly as Python can take it. _native.pyi describes it.
#include <pybind11/stl.h>

#include <kernelc/compiler.hpp>
#include <kernelc/elements.hpp>

#include "bindings/python/gil.hpp"
#include "bindings/python/python_instance.hpp"

namespace kernelc::python {
namespace {

using WithoutGil = py::call_guard<ReleasedGil>;
using Place = std::pair<int, int>;

struct Memory {
  std::shared_ptr<void> held;
};

void* pointer(uintptr_t address) { return reinterpret_cast<void*>(address); }

void raise_as_python(std::exception_ptr failure) {
  try {
    std::rethrow_exception(std::move(failure));
  } catch (const Error& error) {
    const py::object type = py::module_::import("kernelc._errors").attr("of_code")(static_cast<int>(error.code()));
    PyErr_SetObject(type.ptr(), py::bytes(error.what()).attr("decode")("utf-8", "replace").ptr());
  }
}

py::list results_of(const Function& function) {
  constexpr std::array kKinds{"tensor", "scalar", "sparse"};
  py::list tuples;
  for (size_t index = 0; index < function.result_count(); ++index) {
    const kc_parameter& each = function.result(index);
    tuples.append(py::make_tuple(each.name, kKinds.at(each.kind), each.element, each.alias, each.pattern));
  }
  return tuples;
}

py::list element_types() {
  py::list rows;
  for (const kc_element_info& info : kElements) {
    if (info.element != KC_ELEMENT_NONE) rows.append(py::make_tuple(info.name, info.dlpack_code, info.bits));
  }
  return rows;
}

void define_machine(py::module_& module) {
  py::class_<Context>(module, "Context")
      .def(py::init())
      .def("setting", &Context::setting)
      .def("describe", &Context::describe, WithoutGil());
  py::class_<Memory>(module, "Memory").def_property_readonly("address", [](const Memory& memory) {
    return reinterpret_cast<uintptr_t>(memory.held.get());
  });
  py::class_<Device>(module, "Device")
      .def(py::init<const Context&, const std::string&>(), WithoutGil())
      .def_property_readonly("name", &Device::name)
      .def_property_readonly("architecture", &Device::architecture)
      .def_property_readonly(
          "place",
          [](const Device& device) { return Place(device.location().device_type, device.location().device_id); })
      .def(
          "allocate", [](const Device& device, size_t bytes) { return Memory{device.allocate(bytes)}; },
          WithoutGil())
      .def(
          "upload",
          [](const Device& device, uintptr_t to, uintptr_t from, size_t bytes) {
            device.upload(pointer(to), pointer(from), bytes);
          },
          WithoutGil())
      .def(
          "download",
          [](const Device& device, uintptr_t to, uintptr_t from, size_t bytes) {
            device.download(pointer(to), pointer(from), bytes);
          },
          WithoutGil())
      .def("is_capturing",
           [](const Device& device, uintptr_t stream) { return device.is_capturing(pointer(stream)); })
      .def(
          "synchronize", [](const Device& device, uintptr_t stream) { device.synchronize(pointer(stream)); },
          WithoutGil());
}

void define_programs(py::module_& module) {
  py::class_<Program>(module, "Program")
      .def(py::init<const Context&, std::string_view, const std::string&>())
      .def("describe", &Program::describe)
      .def("save", [](const Program& program) { return py::bytes(program.save()); });
  module.def(
      "compile",
      [](const Context& context, std::string source, std::string name, std::vector<std::string> architectures,
         std::string fp64, std::string accuracy, int64_t bits, std::string scaling, std::string fusion,
         bool on_demand) {
        return compile(context,
                       {std::move(source), std::move(name), std::move(architectures), "", std::move(fp64),
                        std::move(accuracy), std::move(scaling), std::move(fusion), std::nullopt, on_demand, bits});
      },
      WithoutGil());
  module.def("infer_types", infer_types, WithoutGil());
  py::class_<Function>(module, "Function")
      .def(py::init(&load_upgraded), WithoutGil())
      .def("describe", &Function::describe)
      .def("results", results_of)
      .def("states", [](const Function& function) {
        std::map<std::string, size_t> lengths;
        for (const kc_state& state : function.states()) lengths[state.name] = state.length;
        return lengths;
      });
}

void define_instance(py::module_& module) {
  py::class_<PythonInstance>(module, "Instance")
      .def(py::init<const Function&, Device>())
      .def("bind", &PythonInstance::bind)
      .def("plan", &PythonInstance::plan)
      .def("prepare", &PythonInstance::prepare)
      .def("launch", &PythonInstance::launch)
      .def(
          "report", [](PythonInstance& self) { return self.instance().report(); }, WithoutGil())
      .def(
          "read_state",
          [](PythonInstance& self, const std::string& name, size_t length, uintptr_t stream) {
            return self.instance().read_state({sizeof(kc_state), name.c_str(), length}, pointer(stream));
          },
          WithoutGil())
      .def(
          "write_state",
          [](PythonInstance& self, const std::string& name, const std::vector<float>& values, uintptr_t stream) {
            self.instance().write_state(name, values, pointer(stream));
          },
          WithoutGil());
}

py::capsule wrap(py::object owner, uintptr_t address, Place place, std::pair<uint8_t, uint8_t> type,
                 std::vector<int64_t> shape, std::vector<int64_t> strides, bool is_versioned, bool is_read_only) {
  const DLTensor tensor{
      pointer(address), {static_cast<DLDeviceType>(place.first), place.second}, 0, {type.first, type.second, 1}};
  return make_capsule(std::move(owner), tensor, std::move(shape), std::move(strides), is_versioned, is_read_only);
}

py::tuple layout_of(py::handle value) {
  const Borrowed borrowed = borrow(value);
  const DLTensor& tensor = borrowed.tensor;
  const std::vector<int64_t> shape(tensor.shape, tensor.shape + tensor.ndim);
  std::vector<int64_t> strides(shape.size());
  int64_t row_major = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; row_major *= shape[axis--])
    strides[axis] = tensor.strides != nullptr ? tensor.strides[axis] : row_major;
  const uintptr_t address = reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset;
  return py::make_tuple(address, std::pair(tensor.dtype.code, tensor.dtype.bits), shape, strides);
}

}  // namespace
}  // namespace kernelc::python

PYBIND11_MODULE(_native, module) {
  using namespace kernelc::python;
  py::register_local_exception_translator(raise_as_python);
  module.def("version", kc_version)
      .def("element_types", element_types)
      .def("wrap", wrap)
      .def("layout_of", layout_of);
  define_machine(module);
  define_programs(module);
  define_instance(module);
}
