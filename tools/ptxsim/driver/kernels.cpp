// Entry points that describe and launch kernels, with the limits that a real device sets.
#include <algorithm>
#include <cstring>
#include <span>

#include "tools/ptxsim/device/machine.hpp"
#include "tools/ptxsim/driver/simulator.hpp"
#include "tools/ptxsim/execute/races.hpp"

using namespace kernelc::ptxsim;

namespace {

constexpr uint32_t kMaxClusterBlocks = 8;

const Architecture& architecture_for(const CUfunc_st& function) {
  return architecture_of(function.module->context->device);
}

uint32_t thread_limit(const FunctionSyntax& kernel) {
  const uint64_t declared = std::max(volume(kernel.max_threads), volume(kernel.required_threads));
  return declared == 0 ? kMaxThreadsPerBlock : declared;
}

uint32_t shared_left(CUfunc_st& function, uint32_t limit) {
  const uint32_t fixed = program_of(function).static_shared_bytes;
  if (fixed > kSharedBytesWithoutOptIn) throw Fault(CUDA_ERROR_INVALID_PTX, "static shared memory exceeds 48 KiB");
  return limit - fixed;
}

uint32_t dynamic_shared_limit(CUfunc_st& function) {
  return function.dynamic_shared_limit.value_or(shared_left(function, kSharedBytesWithoutOptIn));
}

uint32_t attribute_of(CUfunc_st& function, CUfunction_attribute attribute) {
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return thread_limit(*function.syntax);
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
      return program_of(function).static_shared_bytes;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
      return program_of(function).local_bytes;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return dynamic_shared_limit(function);
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
      return function.module->syntax.target.sm;
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
      return architecture_for(function).sm;
    case CU_FUNC_ATTRIBUTE_NUM_REGS:  // Only ptxas knows.
    case CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES:
      return 0;
    default:
      throw Fault(CUDA_ERROR_NOT_SUPPORTED, "this function attribute is not simulated");
  }
}

void check_limits(CUfunc_st& function, const Launch& launch) {
  const FunctionSyntax& kernel = *function.syntax;
  const auto require = [&](bool holds, const std::string& complaint) {
    if (!holds) throw Fault(CUDA_ERROR_INVALID_VALUE, fmt::format("cannot launch {}: {}", kernel.name, complaint));
  };
  for (size_t axis = 0; axis < 3; ++axis) {
    require(launch.grid_size[axis] >= 1 && launch.grid_size[axis] <= kMaxGrid[axis],
            fmt::format("a grid size of {} on axis {} is out of range", launch.grid_size[axis], axis));
    require(launch.block_size[axis] >= 1 && launch.block_size[axis] <= kMaxBlock[axis],
            fmt::format("a block size of {} on axis {} is out of range", launch.block_size[axis], axis));
  }
  require(
      volume(launch.block_size) <= thread_limit(kernel),
      fmt::format("a block has {} threads, and the limit is {}", volume(launch.block_size), thread_limit(kernel)));
  require(volume(kernel.required_threads) == 0 || kernel.required_threads == launch.block_size,
          "the block size is not the one that .reqntid asks for");
  require(launch.cluster_blocks == 1 || launch.sm >= 90, "the device has no clusters");
  require(
      launch.cluster_blocks >= 1 && launch.cluster_blocks <= kMaxClusterBlocks &&
          launch.grid_size[0] % launch.cluster_blocks == 0,
      fmt::format("clusters of {} blocks do not suit a grid of {}", launch.cluster_blocks, launch.grid_size[0]));
  if (launch.program.cta_group == 2 && launch.cluster_blocks % 2 != 0)
    throw Fault(CUDA_ERROR_INVALID_CLUSTER_SIZE, "a kernel with cta_group::2 needs clusters of an even size");
  if (launch.cluster_blocks * launch.block_warps() > kMaxWarps)
    throw Fault(CUDA_ERROR_NOT_SUPPORTED, "clusters of more than 32 warps are not simulated");
  require(launch.dynamic_shared_bytes <= dynamic_shared_limit(function),
          fmt::format("{} bytes of dynamic shared memory exceed its limit of {}; see cuFuncSetAttribute",
                      launch.dynamic_shared_bytes, dynamic_shared_limit(function)));
}

// On one multiprocessor. Registers are left out, since only ptxas knows how many a kernel needs.
uint64_t resident_blocks(CUfunc_st& function, uint64_t threads, uint64_t dynamic_shared_bytes) {
  const Architecture& device = architecture_for(function);
  const uint64_t shared =
      round_up(kSharedBase + program_of(function).static_shared_bytes + dynamic_shared_bytes, 128);
  const bool fits =
      dynamic_shared_bytes <= dynamic_shared_limit(function) && threads <= thread_limit(*function.syntax);
  return std::min<uint64_t>({fits ? device.blocks_per_multiprocessor : 0,
                             device.threads_per_multiprocessor / round_up(threads, kLanes),
                             uint64_t{device.shared_kib_per_multiprocessor} * 1024 / shared});
}

void check_cooperative(CUfunc_st& function, const Launch& launch) {
  const uint64_t most =
      resident_blocks(function, volume(launch.block_size), launch.dynamic_shared_bytes) * machine().multiprocessors;
  if (volume(launch.grid_size) <= most) return;
  throw Fault(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE,
              fmt::format("cannot launch {}: the device holds {} of its {} cooperating blocks at once",
                          function.syntax->name, most, volume(launch.grid_size)));
}

bool is_cooperative(const CUlaunchConfig& config) {
  return std::ranges::any_of(std::span(config.attrs, config.numAttrs), [](const CUlaunchAttribute& attribute) {
    return attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && attribute.value.cooperative != 0;
  });
}

bool is_dependent(const CUlaunchConfig& config) {
  return std::ranges::any_of(std::span(config.attrs, config.numAttrs), [](const CUlaunchAttribute& attribute) {
    return attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
           attribute.value.programmaticStreamSerializationAllowed != 0;
  });
}

// Runs the grid, and leaves what the next launch could overlap with.
ptxsim_counters run_in_stream(Simulator& simulator, Launch launch, bool dependent) {
  if (dependent) launch.overlap = simulator.overlap;
  simulator.end_overlap();
  if (!launch.options.finds_global_races) return run_grid(launch);
  const auto history = std::make_shared<GlobalHistory>(launch.program.kernel->name);
  launch.history = history.get();
  ptxsim_counters counted = run_grid(launch);
  counted.overlapping_launches = launch.overlap.before_wait.empty() ? 0 : 1;
  simulator.overlap = launch.overlap.behind(history);
  return counted;
}

uint32_t cluster_blocks(const FunctionSyntax& kernel, const CUlaunchConfig& config) {
  Extent size = kernel.cluster;
  for (const CUlaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    const auto& given = attribute.value.clusterDim;
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) size = {given.x, given.y, given.z};
  }
  if (volume(size) != size[0]) throw Fault(CUDA_ERROR_NOT_SUPPORTED, "clusters are simulated only along x");
  return size[0];
}

}  // namespace

std::vector<std::byte> kernelc::ptxsim::packed_parameters(CUfunc_st& kernel, void** values, void** extra) {
  const Program& program = program_of(kernel);
  std::vector<std::byte> bytes(program.parameter_bytes);
  if (bytes.empty()) return bytes;
  require_argument((values == nullptr) != (extra == nullptr), "give the kernel's parameters in exactly one way");
  if (values != nullptr) {
    for (size_t i = 0; i < program.parameter_offsets.size(); ++i) {
      require_argument(values[i] != nullptr, "a kernel parameter is null");
      std::memcpy(&bytes[program.parameter_offsets[i]], values[i], program.kernel->parameters[i].size);
    }
    return bytes;
  }
  const void* buffer = nullptr;
  size_t size = 0;
  for (; *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = extra[1];
    if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE) size = *static_cast<size_t*>(extra[1]);
  }
  require_argument(buffer != nullptr && size >= bytes.size(), "the buffer of parameters is missing or too short");
  std::memcpy(bytes.data(), buffer, bytes.size());
  return bytes;
}

Work kernelc::ptxsim::kernel_work(Simulator& simulator, const CUlaunchConfig& config, CUfunction kernel,
                                  std::vector<std::byte> parameters) {
  CUfunc_st& function = simulator.functions[kernel];
  if (function.module->context != &simulator.context())
    throw Fault(CUDA_ERROR_INVALID_HANDLE, "the kernel is of another context");
  const auto launch_with = [config, kernel, cluster = cluster_blocks(*function.syntax, config)](Simulator& state,
                                                                                                std::byte* bytes) {
    return Launch{program_of(state.functions[kernel]),
                  state.memory,
                  state.options,
                  architecture_for(*kernel).sm,
                  {config.gridDimX, config.gridDimY, config.gridDimZ},
                  {config.blockDimX, config.blockDimY, config.blockDimZ},
                  config.sharedMemBytes,
                  bytes,
                  cluster};
  };
  check_limits(function, launch_with(simulator, nullptr));
  const bool cooperative = is_cooperative(config);
  if (cooperative) check_cooperative(function, launch_with(simulator, nullptr));
  const bool dependent = is_dependent(config);
  if (dependent && architecture_for(function).sm < 90)
    throw Fault(CUDA_ERROR_NOT_SUPPORTED, "programmatic dependent launch needs sm_90");
  return [=, parameters = std::move(parameters)](Simulator& state) mutable {
    state.failing_launch.count(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
    state.starved_launch.count(CUDA_ERROR_OUT_OF_MEMORY);
    Launch launch = launch_with(state, parameters.data());
    launch.cooperative = cooperative;
    launch.visits = visits_of(state, state.functions[kernel]);
    const ptxsim_counters counted = run_in_stream(state, std::move(launch), dependent);
    add_counters(state.counters[std::string(kernel->syntax->name)], counted);
  };
}

CUresult cuFuncGetAttribute(int* pi, CUfunction_attribute attrib, CUfunction hfunc) {
  return driver_call([&](Simulator& simulator) { answer(pi, attribute_of(simulator.functions[hfunc], attrib)); });
}

CUresult cuFuncSetAttribute(CUfunction hfunc, CUfunction_attribute attrib, int value) {
  return driver_call([&](Simulator& simulator) {
    CUfunc_st& function = simulator.functions[hfunc];
    if (attrib == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) return;
    require_argument(attrib == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, "this attribute cannot be set");
    const uint32_t limit = shared_left(function, architecture_for(function).shared_bytes_per_block());
    if (value < 0 || std::cmp_greater(value, limit)) {
      throw Fault(CUDA_ERROR_INVALID_VALUE,
                  fmt::format("{} asks for {} bytes of dynamic shared memory, and the device has {}",
                              function.syntax->name, value, limit));
    }
    function.dynamic_shared_limit = value;
  });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* numBlocks, CUfunction func, int blockSize,
                                                     size_t dynamicSMemSize) {
  return driver_call([&](Simulator& simulator) {
    require_argument(blockSize > 0, "the block size must be positive");
    answer(numBlocks, resident_blocks(simulator.functions[func], blockSize, dynamicSMemSize));
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction f, void** kernelParams, void** extra) {
  return driver_call([&](Simulator& simulator) {
    require_argument(config != nullptr, "the launch configuration is null");
    simulator.submit(config->hStream, kernel_work(simulator, *config, f,
                                                  packed_parameters(simulator.functions[f], kernelParams, extra)));
  });
}

CUresult cuLaunchKernel(CUfunction f, unsigned int gridDimX, unsigned int gridDimY, unsigned int gridDimZ,
                        unsigned int blockDimX, unsigned int blockDimY, unsigned int blockDimZ,
                        unsigned int sharedMemBytes, CUstream hStream, void** kernelParams, void** extra) {
  const CUlaunchConfig config{gridDimX,  gridDimY,  gridDimZ,       blockDimX,
                              blockDimY, blockDimZ, sharedMemBytes, hStream};
  return cuLaunchKernelEx(&config, f, kernelParams, extra);
}
