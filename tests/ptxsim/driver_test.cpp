// The Driver API's entry points, their limits, and the settings in the environment.
#include <cstdlib>
#include <filesystem>

#include "tests/ptxsim/rig.hpp"

namespace kernelc::ptxsim {
namespace {

using testing::ElementsAre;

std::string small_module(const std::string& target) {
  return ".version 8.8\n.target " + target + R"(
    .address_size 64
    .global .align 4 .u32 counter = 7;
    .entry bump() .maxntid 64, 1, 1 { red.global.add.u32 [counter], 1; })";
}

TEST(Driver, EntryPointsAreFoundByName) {
  void* address = nullptr;
  CUdriverProcAddressQueryResult status;
  check(cuGetProcAddress("cuMemAlloc", &address, 12000, 0, &status));
  EXPECT_EQ(address, reinterpret_cast<void*>(&cuMemAlloc_v2));
  check(cuGetProcAddress("cuArrayCreate", &address, 12000, 0, &status));
  EXPECT_EQ(address, nullptr);
  EXPECT_EQ(status, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
  const char* name = nullptr;
  check(cuGetErrorName(CUDA_ERROR_OUT_OF_MEMORY, &name));
  EXPECT_STREQ(name, "CUDA_ERROR_OUT_OF_MEMORY");
}

TEST(Driver, EachArchitectureIsADeviceWithItsOwnLimits) {
  constexpr std::array kSharedKib = {163, 99, 99, 227, 227, 227, 99};
  for (size_t ordinal = 0; ordinal < kAllSms.size(); ++ordinal) {
    const Device device(kAllSms[ordinal]);
    char name[32];
    check(cuDeviceGetName(name, sizeof name, ordinal));
    EXPECT_EQ(name, "ptxsim sm_" + std::to_string(kAllSms[ordinal]));
    const Module module(small_module("sm_80"));
    const unsigned most = kSharedKib[ordinal] * 1024;
    EXPECT_EQ(module.launch("bump", {1, 32, most}), CUDA_SUCCESS);
    int blocks = 0;
    check(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, module.function("bump"), 32, most / 2));
    EXPECT_EQ(blocks, 1);
    expect_fault(module.launch("bump", {1, 32, most + 1}), CUDA_ERROR_INVALID_VALUE, {"dynamic shared memory"});
  }
}

TEST(Driver, LaunchesAreChecked) {
  const Device device(90);
  const Module module(small_module("sm_90a"));
  expect_fault(module.launch("bump", {1, 65}), CUDA_ERROR_INVALID_VALUE, {"the limit is 64"});
  expect_fault(module.launch("bump", {0, 32}), CUDA_ERROR_INVALID_VALUE, {"grid size of 0"});
  expect_fault(module.launch("bump", {1, 32, 0, 65536}), CUDA_ERROR_INVALID_VALUE, {"65536 on axis 1"});
  expect_fault(cuLaunchKernel(module.function("bump"), 1, 1, 1, 32, 1, 1, 50000, nullptr, nullptr, nullptr),
               CUDA_ERROR_INVALID_VALUE, {"cuFuncSetAttribute"});
  check(module.launch("bump", {3, 10, 0, 2}));
  CUdeviceptr counter = 0;
  unsigned value = 0;
  check(cuModuleGetGlobal(&counter, nullptr, module.handle(), "counter"));
  check(cuMemcpyDtoH(&value, counter, sizeof value));
  EXPECT_EQ(value, 67);
}

TEST(Driver, BadModulesAreRefused) {
  const Device device(103);
  CUmodule module = nullptr;
  expect_fault(cuModuleLoadData(&module, "\177ELF"), CUDA_ERROR_INVALID_IMAGE, {"CUBIN"});
  expect_fault(cuModuleLoadData(&module, small_module("sm_100a").c_str()), CUDA_ERROR_NO_BINARY_FOR_GPU,
               {"sm_100a"});
  const std::string whole = small_module("sm_100f");
  check(Module(whole).launch("bump", {}));
  expect_fault(cuModuleLoadData(&module, whole.substr(0, whole.size() - 1).c_str()), CUDA_ERROR_INVALID_PTX,
               {"PTX line 5"});
}

TEST(Driver, MemoryIsPoisonedFilledCopiedAndBounded) {
  const Device device(89);
  const Buffer<uint32_t> buffer(4);
  CUstream stream = nullptr;
  check(cuStreamCreate(&stream, 0));
  check(cuMemsetD32Async(buffer.address(), 5, 1, stream));
  check(cuMemcpyDtoDAsync(buffer.address() + 8, buffer.address(), 4, stream));
  check(cuStreamDestroy(stream));
  EXPECT_THAT(buffer.read(), ElementsAre(5, ~0U, 5, ~0U));
  expect_fault(cuStreamSynchronize(stream), CUDA_ERROR_INVALID_HANDLE, {"live object"});
  expect_fault(cuMemsetD8(buffer.address(), 0, 17), CUDA_ERROR_INVALID_VALUE, {"17 bytes at offset 0"});
  int ordinal = -1;
  check(cuPointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, buffer.address() + 3));
  EXPECT_EQ(ordinal, 2);
  EXPECT_EQ(cuPointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 4096), CUDA_ERROR_INVALID_VALUE);
}

TEST(Driver, CallsNeedAContext) {
  check(cuInit(0));
  CUdeviceptr address = 0;
  expect_fault(cuMemAlloc(&address, 1), CUDA_ERROR_INVALID_CONTEXT, {"no current context"});
}

// The environment is read once, so this needs a process of its own.
void run_with_little_memory(const std::string& counters_path) {
  setenv("PTXSIM_MEMORY_MIB", "1", 1);
  setenv("PTXSIM_COUNTERS", counters_path.c_str(), 1);
  const Device device(80);
  check(Module(small_module("sm_80")).launch("bump", {}));
  CUdeviceptr address = 0;
  std::exit(cuMemAlloc(&address, (1 << 20) + 1));
}

TEST(Driver, TheEnvironmentLimitsMemoryAndAsksForCounters) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const std::string path = "ptxsim-counters.json";
  EXPECT_EXIT(run_with_little_memory(path), testing::ExitedWithCode(CUDA_ERROR_OUT_OF_MEMORY), "1048576 free");
  EXPECT_THAT(read_file(path), testing::ContainsRegex("\"bump\".*\"global_store_bytes\": 128"));
  std::filesystem::remove(path);
}

}  // namespace
}  // namespace kernelc::ptxsim
