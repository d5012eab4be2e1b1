// The host code on the simulator: what it refuses and why, and how it treats the caller's context.
#include <cuda.h>
#include <gmock/gmock.h>

#include <array>
#include <map>

#include "backends/cuda/device/mainloop/tma_arguments.hpp"
#include "backends/cuda/host/backend.hpp"
#include "backends/cuda/host/jit/index.hpp"
#include "backends/cuda/host/jit/nvrtc.hpp"

namespace kernelc::cuda {
namespace {

using ::testing::HasSubstr;

constexpr Target kTargets[] = {
    {.name = "sm_80", .code = "sm_80", .fp8 = Fp8Path::kAsF16},
    {.name = "sm_86", .code = "sm_86", .fp8 = Fp8Path::kAsF16, .also_runs = "sm_80"},
    {.name = "sm_89", .code = "sm_89", .fp8 = Fp8Path::kPromoted},
    {.name = "sm_100", .code = "sm_100f", .fp8 = Fp8Path::kExact},
    {.name = "sm_103", .code = "sm_103a", .fp8 = Fp8Path::kExact, .also_runs = "sm_100"}};

template <class Work>
void expect_failure(kc_plugin_status status, const std::string& cause, const Work& work) {
  try {
    work();
    ADD_FAILURE() << "nothing failed, but this should have: " << cause;
  } catch (const plugin::Failure& failure) {
    EXPECT_EQ(failure.status(), status);
    EXPECT_THAT(failure.what(), HasSubstr(cause));
  }
}

class Host : public ::testing::Test {
 protected:
  kc_device_request request(int ordinal, const char* driver = KERNELC_SIMULATOR) const {
    return {sizeof(kc_device_request), &host_, driver, ordinal};
  }

  std::vector<plugin::File> compile_copy(const char* architecture = "sm_80") const {
    return backend_.compile(plugin::Host(&host_), architecture, std::array{plugin::Op(&copy_)});
  }

  void load(int ordinal, const char* architecture, const kc_op* op, const std::vector<plugin::File>& files) const {
    std::vector<kc_file> views(files.size());
    std::vector<const kc_file*> pointers(files.size());
    for (size_t i = 0; i < files.size(); ++i) {
      views[i] = {sizeof(kc_file), files[i].name.c_str(), files[i].bytes.data(), files[i].bytes.size()};
      pointers[i] = &views[i];
    }
    const auto device = backend_.open_device(request(ordinal));
    device->load({sizeof(kc_load_request), architecture, &op, 1, pointers.data(), pointers.size()});
  }

  void expect_refusal(const std::string& cause, const std::vector<plugin::File>& files) const {
    expect_failure(KC_PLUGIN_UNSUPPORTED, cause, [&] { load(0, "sm_80", &copy_, files); });
  }

  Backend backend_{kTargets};
  std::map<std::string, std::string> cache_;
  int compilations_ = 0;
  const kc_host host_{sizeof(kc_host), this, [](void*, kc_plugin_log_level, const char*) {},
                      [](void* self, const void* key, size_t length, kc_bytes_sink sink, void* user) {
                        const auto& cache = static_cast<Host*>(self)->cache_;
                        const auto found = cache.find({static_cast<const char*>(key), length});
                        if (found == cache.end()) return 0;
                        sink(user, found->second.data(), found->second.size());
                        return 1;
                      },
                      [](void* self, const void* key, size_t key_length, const void* value, size_t length) {
                        auto& test = *static_cast<Host*>(self);
                        test.cache_[{static_cast<const char*>(key), key_length}].assign(
                            static_cast<const char*>(value), length);
                        ++test.compilations_;
                      }};

  const kc_operand_type vector_{sizeof(kc_operand_type), KC_OPERAND_TENSOR, KC_ELEMENT_F32, 1};
  const kc_operand_type* const one_vector_ = &vector_;
  const kc_op copy_{sizeof(kc_op), "copy", nullptr, 0, &one_vector_, 1, &one_vector_, 1};
};

TEST_F(Host, ListsTheDevicesThatItServesWithTheCodeThatTheyRun) {
  const std::vector<plugin::DeviceInfo> devices = backend_.list_devices(request(0));
  ASSERT_EQ(devices.size(), 5);
  EXPECT_EQ(devices[1].ordinal, 1);
  EXPECT_THAT(devices[1].architectures, ::testing::ElementsAre("sm_86", "sm_80"));
  load(1, "sm_80", &copy_, compile_copy());
  expect_failure(KC_PLUGIN_UNSUPPORTED, "code for sm_86 does not run on",
                 [&] { load(0, "sm_86", &copy_, compile_copy("sm_86")); });
}

// The simulator has no sm_121, so sm_100's family stands in for sm_120's.
TEST_F(Host, CodeForAFamilyServesItsLaterMembersUnlessNvrtcWasTooOldForFamilies) {
  if (nvrtc_version() < 12090) GTEST_SKIP() << "this NVRTC has no family targets";
  std::vector<plugin::File> files = compile_copy("sm_100");
  load(5, "sm_100", &copy_, files);
  Index index = read_index(files.back().bytes);
  index.nvrtc_version = 12080;
  files.back().bytes = write_index(index);
  load(4, "sm_100", &copy_, files);
  expect_failure(KC_PLUGIN_UNSUPPORTED, "compiled for sm_100a alone", [&] { load(5, "sm_100", &copy_, files); });
}

TEST_F(Host, NamesAMissingOrOldDriverAndAnAbsentDevice) {
  expect_failure(KC_PLUGIN_UNAVAILABLE, "no CUDA driver: /absent/libcuda.so.1",
                 [&] { backend_.list_devices(request(0, "/absent/libcuda.so.1")); });
  // Any library without cuGetProcAddress_v2 looks like a driver from before CUDA 12.
  expect_failure(KC_PLUGIN_FAILED, "is too old", [&] { backend_.list_devices(request(0, "libm.so.6")); });
  expect_failure(KC_PLUGIN_UNAVAILABLE, "there is no GPU 7", [&] { backend_.open_device(request(7)); });
  expect_failure(KC_PLUGIN_UNSUPPORTED, "does not serve sm_90", [&] { backend_.open_device(request(3)); });
}

TEST_F(Host, NamesTheSizeWhenMemoryRunsOutAndCarriesOn) {
  const auto device = backend_.open_device(request(0));
  const uint64_t too_much = device->available_memory() + 4096;
  expect_failure(KC_PLUGIN_OUT_OF_MEMORY, "can't allocate " + std::to_string(too_much) + " bytes",
                 [&] { device->allocate(too_much); });
  device->release(device->allocate(256));
}

TEST_F(Host, LeavesTheCallersContextCurrent) {
  CUcontext callers = nullptr;
  ASSERT_EQ(cuInit(0), CUDA_SUCCESS);
  ASSERT_EQ(cuDevicePrimaryCtxRetain(&callers, 4), CUDA_SUCCESS);
  ASSERT_EQ(cuCtxPushCurrent(callers), CUDA_SUCCESS);
  load(0, "sm_80", &copy_, compile_copy());
  expect_refusal("index.txt is missing", {});
  CUcontext current = nullptr;
  ASSERT_EQ(cuCtxPopCurrent(&current), CUDA_SUCCESS);
  EXPECT_EQ(current, callers);
  EXPECT_EQ(cuDevicePrimaryCtxRelease(4), CUDA_SUCCESS);
}

TEST_F(Host, RefusesCompiledFilesThatItCannotUse) {
  std::vector<plugin::File> files = compile_copy();
  std::string& index = files.back().bytes;
  const std::string interface = std::string("interface ") + kernel_interface();
  index = "interface 0\nnvrtc 13000\n";
  expect_refusal("its kernels have interface version 0", files);
  index = interface + "\nnvrtc 99000\n";
  expect_refusal("the CUDA driver is too old", files);
  index = interface + "\n";
  expect_refusal("index.txt is damaged", files);
  index = interface + "\nnvrtc 12080\n";
  expect_refusal("does not list the kernel copy_tensor", files);
  expect_refusal("copy.ptx is missing", {files.back()});
}

TEST_F(Host, RefusesDigitsThatTheUnitCannotSumExactly) {
  const int64_t modulus = 49;
  const int64_t radix = 0;
  constexpr size_t kSize = sizeof(kc_attribute);
  const kc_attribute attributes[] = {
      {.size = kSize, .name = "units", .kind = KC_ATTRIBUTE_TEXT, .text = "fp8"},
      {.size = kSize, .name = "accuracy", .kind = KC_ATTRIBUTE_TEXT, .text = "bits"},
      {.size = kSize, .name = "bits", .kind = KC_ATTRIBUTE_INTEGER, .integer = 8},
      {.size = kSize, .name = "digit_limit", .kind = KC_ATTRIBUTE_INTEGER, .integer = 32},
      {.size = kSize, .name = "moduli", .kind = KC_ATTRIBUTE_INTEGERS, .integers = &modulus, .integer_count = 1},
      {.size = kSize, .name = "radices", .kind = KC_ATTRIBUTE_INTEGERS, .integers = &radix, .integer_count = 1}};
  std::vector<const kc_attribute*> list;
  for (const kc_attribute& attribute : attributes) list.push_back(&attribute);
  const kc_operand_type planes{sizeof planes, KC_OPERAND_OPAQUE, KC_ELEMENT_NONE, 3};
  const kc_operand_type choice{sizeof choice, KC_OPERAND_OPAQUE, KC_ELEMENT_NONE, 0};
  const kc_operand_type* const types[] = {&planes, &planes, &choice};
  const kc_op product{sizeof product, "residue.product", list.data(), list.size(), types, 3, types, 1};
  expect_failure(KC_PLUGIN_UNSUPPORTED, "keep 14 bits, too few for digits up to 32",
                 [&] { load(2, "sm_89", &product, compile_copy("sm_89")); });
}

TEST_F(Host, CompilesAgainOnlyForAnotherTargetOrACutCacheEntry) {
  const std::string cubin = compile_copy()[2].bytes;
  EXPECT_EQ(compile_copy()[2].bytes, cubin);
  EXPECT_EQ(compilations_, 1);
  cache_.begin()->second.pop_back();
  EXPECT_EQ(compile_copy()[2].bytes, cubin);
  EXPECT_EQ(compilations_, 2);
  EXPECT_NE(compile_copy("sm_86")[2].bytes, cubin);
}

}  // namespace
}  // namespace kernelc::cuda
