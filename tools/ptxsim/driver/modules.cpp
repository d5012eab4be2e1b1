// Entry points that load PTX and look into it.
#include <algorithm>
#include <cstring>

#include "tools/ptxsim/decode/translate.hpp"
#include "tools/ptxsim/device/machine.hpp"
#include "tools/ptxsim/driver/simulator.hpp"
#include "tools/ptxsim/ptx/cubin.hpp"

using namespace kernelc::ptxsim;

namespace {

// Only plain PTX runs on a later major version.
void check_target(const Target& target, int sm, bool is_cubin) {
  const bool is_portable = target.suffix == 0 && !is_cubin;
  const bool runs =
      target.suffix == 'a' ? target.sm == sm : target.sm <= sm && (is_portable || target.sm / 10 == sm / 10);
  if (runs) return;
  throw Fault(CUDA_ERROR_NO_BINARY_FOR_GPU,
              fmt::format("{} for sm_{}{} does not run on sm_{}", is_cubin ? "a CUBIN" : "PTX", target.sm,
                          std::string(target.suffix != 0, target.suffix), sm));
}

void initialise(const Variable& variable, const GlobalAddresses& globals, std::byte* bytes) {
  std::memset(bytes, 0, variable.size);
  for (const Operand& item : variable.initializer) {
    uint64_t value = literal_bits(item, variable.type);
    if (item.kind == Operand::kName) {
      if (!globals.contains(item.name)) {
        throw Fault(CUDA_ERROR_INVALID_PTX, fmt::format("'{}' in an initializer is not a variable", item.name));
      }
      value += globals.at(item.name);
    }
    std::memcpy(bytes, &value, bytes_of(variable.type));
    bytes += bytes_of(variable.type);
  }
}

void place_globals(DeviceMemory& memory, CUmod_st& module) {
  for (const Variable& variable : module.syntax.variables) {
    if (variable.space != Space::kGlobal && variable.space != Space::kConst) continue;
    module.globals[variable.name] = memory.allocate(module.context->device, variable.size);
  }
  for (const Variable& variable : module.syntax.variables) {
    const auto placed = module.globals.find(variable.name);
    if (placed != module.globals.end())
      initialise(variable, module.globals, memory.find(placed->second, variable.size));
  }
}

void free_globals(DeviceMemory& memory, const CUmod_st& module) {
  for (const auto& [name, address] : module.globals) memory.free(address);
}

}  // namespace

const Program& kernelc::ptxsim::program_of(CUfunc_st& function) {
  if (!function.program)
    function.program = translate(function.module->syntax, *function.syntax, function.module->globals);
  return *function.program;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return driver_call([&](Simulator& simulator) {
    require_argument(module != nullptr && image != nullptr, "the module or its image is null");
    auto loaded = std::make_unique<CUmod_st>(&simulator.context(), static_cast<const char*>(image));
    const bool is_cubin = loaded->text.starts_with("\177ELF");
    if (is_cubin && !machine().real_gpu.empty()) {
      loaded->text = ptx_in_cubin(static_cast<const char*>(image));
    } else if (is_cubin || loaded->text.starts_with("\x50\xed\x55\xba")) {
      throw Fault(CUDA_ERROR_INVALID_IMAGE, "the image is a CUBIN or a fat binary; the simulator runs only PTX");
    }
    loaded->syntax = parse_module(loaded->text);
    check_target(loaded->syntax.target, architecture_of(loaded->context->device).sm, is_cubin);
    try {
      place_globals(simulator.memory, *loaded);
    } catch (const Fault&) {
      free_globals(simulator.memory, *loaded);
      throw;
    }
    *module = simulator.modules.add(std::move(loaded));
  });
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned int /*numOptions*/,
                            CUjit_option* /*options*/, void** /*optionValues*/) {
  return cuModuleLoadData(module, image);
}

CUresult cuModuleUnload(CUmodule hmod) {
  return driver_call([&](Simulator& simulator) {
    free_globals(simulator.memory, simulator.modules[hmod]);
    std::erase_if(simulator.functions.objects, [&](const auto& entry) { return entry.first->module == hmod; });
    simulator.modules.remove(hmod);
  });
}

CUresult cuModuleGetFunction(CUfunction* hfunc, CUmodule hmod, const char* name) {
  return driver_call([&](Simulator& simulator) {
    require_argument(name != nullptr, "the name is null");
    const auto& functions = simulator.modules[hmod].syntax.functions;
    const auto found = functions.find(name);
    if (found == functions.end() || !found->second.is_kernel || found->second.body.empty()) {
      throw Fault(CUDA_ERROR_NOT_FOUND, fmt::format("the module has no kernel '{}'", name));
    }
    for (const auto& [handle, function] : simulator.functions.objects) {
      if (function->syntax == &found->second) return answer(hfunc, handle);
    }
    answer(hfunc, simulator.functions.add(std::make_unique<CUfunc_st>(hmod, &found->second)));
  });
}

CUresult cuModuleGetGlobal(CUdeviceptr* dptr, size_t* bytes, CUmodule hmod, const char* name) {
  return driver_call([&](Simulator& simulator) {
    require_argument(name != nullptr, "the name is null");
    const GlobalAddresses& globals = simulator.modules[hmod].globals;
    if (!globals.contains(name))
      throw Fault(CUDA_ERROR_NOT_FOUND, fmt::format("the module has no variable '{}'", name));
    if (dptr != nullptr) *dptr = globals.at(name);
    if (bytes != nullptr) *bytes = simulator.memory.nearest(globals.at(name))->size;
  });
}
