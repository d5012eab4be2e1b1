// A CUDA host that keeps its own stream and buffers, and lends kernelc even the workspace. Its
// copies and kernelc's launch follow one another on that stream, with one wait at the end.
//
//     example-stream                                   on GPU 0
//     example-stream sim:sm_90 PREFIX/lib/libptxsim.so  on the simulator, which stands in for the driver
#include <cuda.h>
#include <dlfcn.h>

#include <array>
#include <cstdio>
#include <kernelc/compiler.hpp>

namespace {

constexpr const char* kSource = R"(
!m = tensor<?x?xf64>
func.func @square(%a: !m) -> !m {
  %c = kc.gemm %a, %a {fp64 = "int8"} : (!m, !m) -> !m
  return %c : !m
})";

void* driver = nullptr;

// A host that links libcuda or cudart calls these functions directly.
template <class Function, class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  auto* const function = reinterpret_cast<Function*>(dlsym(driver, name));
  if (function == nullptr || function(arguments...) != CUDA_SUCCESS)
    throw std::runtime_error(std::string(name) + " failed");
}
// cuda.h gives some names a version by a macro, which must expand before the name is quoted.
#define QUOTED(name) #name
#define CUDA(function, ...) call_driver<decltype(function)>(QUOTED(function), __VA_ARGS__)

void run(const char* backend) {
  const kernelc::Context context;
  const kernelc::Device device(context, backend);
  kernelc::Instance instance(kernelc::Function(
      kernelc::compile(context, {.source = kSource, .architectures = {device.architecture()}}), device));

  // kernelc works in the GPU's primary context, as the CUDA runtime does.
  CUdevice gpu = 0;
  CUcontext primary = nullptr;
  CUstream stream = nullptr;
  CUDA(cuDeviceGet, &gpu, device.location().device_id);
  CUDA(cuDevicePrimaryCtxRetain, &primary, gpu);
  CUDA(cuCtxSetCurrent, primary);
  CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);

  int64_t shape[] = {100, 100};
  std::vector<double> host(shape[0] * shape[1], 0.5);
  const size_t bytes = host.size() * sizeof(double);
  CUdeviceptr a = 0;
  CUdeviceptr c = 0;
  CUDA(cuMemAlloc, &a, bytes);
  CUDA(cuMemAlloc, &c, bytes);
  const auto matrix_at = [&](CUdeviceptr memory) {
    return std::array{
        kernelc::tensor_value({reinterpret_cast<void*>(memory), device.location(), 2, {kDLFloat, 64, 1}, shape})};
  };
  const size_t workspace_bytes = instance.workspace_size(matrix_at(a));
  CUdeviceptr workspace = 0;
  CUDA(cuMemAlloc, &workspace, workspace_bytes);

  CUDA(cuMemcpyHtoDAsync, a, host.data(), bytes, stream);
  instance.launch(matrix_at(a), matrix_at(c), stream, reinterpret_cast<void*>(workspace), workspace_bytes);
  CUDA(cuMemcpyDtoHAsync, host.data(), c, bytes, stream);
  CUDA(cuStreamSynchronize, stream);
  std::printf("the corners are %g and %g on %s\n", host.front(), host.back(), device.name().c_str());

  for (const CUdeviceptr memory : {a, c, workspace}) CUDA(cuMemFree, memory);
  CUDA(cuStreamDestroy, stream);
  CUDA(cuDevicePrimaryCtxRelease, gpu);
}

}  // namespace

int main(int argc, char** argv) try {
  driver = dlopen(argc > 2 ? argv[2] : "libcuda.so.1", RTLD_NOW);
  if (driver == nullptr) throw std::runtime_error(dlerror());
  run(argc > 1 ? argv[1] : "cuda:0");
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "error: %s\n", failure.what());
  return 1;
}
