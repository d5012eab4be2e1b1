// Kernels that Triton compiled must give right results, with no report, under every schedule.
#include <cmath>

#include <filesystem>
#include <numeric>
#include <ranges>
#include <sstream>

#include "tests/ptxsim/formats.hpp"
#include "tests/ptxsim/proofs/python.hpp"
#include "tests/ptxsim/rig.hpp"

namespace kernelc::ptxsim {
namespace {

constexpr int kTile = 128;
constexpr int kM = 256, kN = 128;
constexpr CUdeviceptr kNoScratch = 0;

struct Variant {
  std::string style;
  Format format;
  int sm;
  std::vector<std::string> proves{};  // Patterns that its PTX must match, so that it keeps its purpose.

  std::string name() const { return style + "_" + format.name + "_" + std::to_string(sm); }
};

std::string generate(const Variant& variant) {
  std::filesystem::create_directories(PTXSIM_GENERATED);
  std::string path = PTXSIM_GENERATED "/" + variant.name();
  run_python("'" PTXSIM_PROOFS "/triton_kernels.py' " + path);

  return path;
}

class Triton : public testing::TestWithParam<Variant> {
 protected:
  Triton() {
    description_ >> kernel_ >> grid_.threads >> grid_.shared_bytes;
    for (const std::string& pattern : GetParam().proves)
      EXPECT_TRUE(testing::Value(ptx_, testing::ContainsRegex(pattern))) << pattern;
  }

  // The map of the kernel's next descriptor, with the box and swizzle that Triton asks for. The tensor is dense.
  CUtensorMap next_map(CUdeviceptr address, size_t bytes, const std::vector<int>& shape) {
    int swizzle = 0;
    description_ >> swizzle;
    std::vector<cuuint32_t> box(shape.size());
    for (cuuint32_t& side : box | std::views::reverse) description_ >> side;
    const std::vector<cuuint64_t> sizes(shape.rbegin(), shape.rend());
    std::vector<cuuint64_t> strides(sizes.size());
    std::inclusive_scan(sizes.begin(), sizes.end(), strides.begin(), std::multiplies{}, bytes);
    const std::vector<cuuint32_t> steps(sizes.size(), 1);
    const auto map = std::make_unique<CUtensorMap>();
    check(cuTensorMapEncodeTiled(map.get(), static_cast<CUtensorMapDataType>(bytes / 2), sizes.size(),
                                 reinterpret_cast<void*>(address), sizes.data(), strides.data(), box.data(),
                                 steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                                 static_cast<CUtensorMapSwizzle>(swizzle), CU_TENSOR_MAP_L2_PROMOTION_NONE,
                                 CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
    return *map;
  }

  // Every kernel ends with two pointers to scratch memory, which these do not use.
  template <class... Arguments>
  void launch(unsigned blocks, const Arguments&... arguments) {
    grid_.blocks = blocks;
    check(module_.launch(kernel_, grid_, arguments..., kNoScratch, kNoScratch));
  }

  const Format& format_ = GetParam().format;
  Device device_{GetParam().sm};
  std::string path_ = generate(GetParam());
  std::string ptx_ = read_file(path_ + ".ptx");
  Module module_{ptx_};
  std::istringstream description_{read_file(path_ + ".txt")};
  std::string kernel_;
  Grid grid_;
};

std::vector<float> transposed(const std::vector<float>& matrix, size_t rows) {
  std::vector<float> result(matrix.size());
  const size_t columns = matrix.size() / rows;
  for (size_t i = 0; i < matrix.size(); ++i) result[i % columns * rows + i / columns] = matrix[i];
  return result;
}

using TritonGemm = Triton;

// k wraps the pipeline, and ends within a tile.
TEST_P(TritonGemm, IsExact) {
  constexpr int kK = 656;
  const auto a_values = small_numbers(size_t{kM} * kK, 1);
  const auto b_values = small_numbers(size_t{kN} * kK, 2);
  const auto expected = exact_product(format_, a_values, b_values, kK);
  const std::string& style = GetParam().style;
  const Buffer a(format_.encode(a_values));
  const Buffer b(format_.encode(style == "transposed" ? transposed(b_values, kN) : b_values));
  const auto map = [](CUdeviceptr address, size_t bytes, cuuint64_t columns, cuuint64_t rows) {
    return tensor_map(address, bytes, {columns, rows}, columns * bytes,
                      {static_cast<cuuint32_t>(128 / bytes), kTile}, CU_TENSOR_MAP_SWIZZLE_128B);
  };
  for_each_schedule([&] {
    const Buffer<uint32_t> c(expected.size());
    if (style != "tma" && style != "specialised") {
      launch(kM / kTile, a, b, c, kN, kK);
    } else {
      // After each map come its two sizes and two strides.
      launch(kM / kTile, map(a.address(), format_.bytes, kK, kM), kM, kK, int64_t{kK}, int64_t{1},
             map(b.address(), format_.bytes, kK, kN), kN, kK, int64_t{kK}, int64_t{1}, map(c.address(), 4, kN, kM),
             kM, kN, int64_t{kN}, int64_t{1}, kK);
    }
    ASSERT_EQ(c.read(), expected);
  });
}

using TritonBoxes = Triton;

// The last two axes of the rows end within a box, so loads are filled and stores are clipped there.
TEST_P(TritonBoxes, AreExact) {
  constexpr int kK = 272, kColumns = 256;
  const std::vector<int> rows = GetParam().style == "rank3" ? std::vector{3, 56} : std::vector{3, 2, 24};
  const auto with = [&](int columns) {
    std::vector<int> shape = rows;
    shape.push_back(columns);
    return shape;
  };
  const auto a_values = small_numbers(std::reduce(rows.begin(), rows.end(), kK, std::multiplies{}), 1);
  const auto b_values = small_numbers(size_t{kColumns} * kK, 2);
  std::vector<uint16_t> expected;
  for (const uint32_t sum : exact_product(format_, a_values, b_values, kK))
    expected.push_back(kF16.encode(std::bit_cast<float>(sum)));
  const Buffer a(format_.encode(a_values)), b(format_.encode(b_values));
  const Buffer<uint16_t> c(expected.size());
  const std::array maps = {next_map(a.address(), format_.bytes, with(kK)),
                           next_map(b.address(), format_.bytes, {kColumns, kK}),
                           next_map(c.address(), 2, with(kColumns))};
  // After each map come its sizes and strides, which the kernel does not read.
  const int64_t unread = 0;
  std::vector<const void*> arguments;
  for (size_t i = 0; i < maps.size(); ++i) {
    arguments.push_back(&maps[i]);
    arguments.insert(arguments.end(), 2 * (i == 1 ? 2 : rows.size() + 1), &unread);
  }
  arguments.insert(arguments.end(), {&kK, &kNoScratch, &kNoScratch});
  grid_.blocks = 2;
  for_each_schedule([&] {
    check(cuMemsetD8(c.address(), 0xff, 2 * expected.size()));
    check(module_.launch_with(kernel_, grid_, arguments));
    ASSERT_EQ(c.read(), expected);
  });
}

class Gluon : public Triton {
 protected:
  CUresult run(const std::string& ptx, unsigned blocks) {
    const auto a_values = small_numbers(size_t{kTile} * kTile * blocks, 1),
               b_values = small_numbers(size_t{kTile} * kTile, 2);
    const Buffer<uint32_t> c(a_values.size());
    grid_.blocks = blocks;
    const CUresult result = Module(ptx).launch(kernel_, grid_, Buffer(format_.encode(a_values)),
                                               Buffer(format_.encode(b_values)), c, kNoScratch, kNoScratch);
    EXPECT_TRUE(result != CUDA_SUCCESS || c.read() == exact_product(format_, a_values, b_values, kTile));
    return result;
  }
};

TEST_P(Gluon, IsExact) {
  for_each_schedule([&] { check(run(ptx_, 1)); });
}

using GluonScaled = Triton;

TEST_P(GluonScaled, IsExact) {
  auto a_values = small_numbers(size_t{kTile} * kTile, 1), b_values = small_numbers(size_t{kTile} * kTile, 2);
  const Buffer a(format_.encode(a_values)), b(format_.encode(b_values));
  const Buffer a_scales(apply_scales(a_values, kTile, 3)), b_scales(apply_scales(b_values, kTile, 4));
  const auto expected = exact_product(format_, a_values, b_values, kTile);
  for_each_schedule([&] {
    const Buffer<uint32_t> c(expected.size());
    launch(1, a, b, c, a_scales, b_scales);
    ASSERT_EQ(c.read(), expected);
  });
}

using GluonPair = Gluon;

// Triton 3.6 leaves out the two synchronisations that the PTX manual asks of a pair's allocator.
TEST_P(GluonPair, IsExactOnceItSynchronisesAsTheManualAsks) {
  const auto with_barrier = [](std::string ptx, const char* instruction) {
    return ptx.insert(ptx.rfind('\n', ptx.find(instruction)), "\nbarrier.cluster.arrive; barrier.cluster.wait;");
  };
  const std::string started = with_barrier(ptx_, "tcgen05.alloc");
  expect_fault(run(ptx_, 2), CUDA_ERROR_LAUNCH_FAILED, {"the peer block has started"});
  expect_fault(run(started, 2), CUDA_ERROR_LAUNCH_FAILED, {"race on tensor memory", "tcgen05.dealloc"});
  for_each_schedule([&] { check(run(with_barrier(started, "tcgen05.dealloc"), 2)); });
}

using TritonChain = Triton;

TEST_P(TritonChain, IsRightOnlyIfEachLinkWaits) {
  std::vector<float> values = small_numbers(kTile, 1);
  values[77] = 9;
  const Buffer x(values);
  const Buffer<float> y(kTile), z(kTile);
  const auto start = [&](const Buffer<float>& from, const Buffer<float>& to, int waits) {
    CUlaunchAttribute dependent{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
    dependent.value.programmaticStreamSerializationAllowed = 1;
    const CUlaunchConfig config{1, 1, 1, grid_.threads, 1, 1, grid_.shared_bytes, nullptr, &dependent, 1};
    std::array<const void*, 5> arguments = {&from, &to, &waits, &kNoScratch, &kNoScratch};
    return cuLaunchKernelEx(&config, module_.function(kernel_), const_cast<void**>(arguments.data()), nullptr);
  };
  for (float& value : values) value += 9 + 18;
  for_each_schedule([&] {
    check(start(x, y, 1));
    check(start(y, z, 1));
    ASSERT_EQ(z.read(), values);
    check(start(x, y, 1));
    expect_fault(start(y, z, 0), CUDA_ERROR_LAUNCH_FAILED, {"race on global memory"});
  });
}

using TritonScaled = Triton;

TEST_P(TritonScaled, IsExact) {
  constexpr int kK = 640;
  auto a_values = small_numbers(size_t{kM} * kK, 1);
  auto b_values = small_numbers(size_t{kN} * kK, 2);
  if (GetParam().sm == 120) {
    // Its sums are taken to keep only 14 bits.
    for (float& value : a_values) value = std::clamp(value, -1.0F, 1.0F);
    for (float& value : b_values) value = std::clamp(value, -1.0F, 1.0F);
  }
  const Buffer a(format_.encode(a_values)), b(format_.encode(b_values));
  const Buffer a_scales(apply_scales(a_values, kK, 3)), b_scales(apply_scales(b_values, kK, 4));
  const auto expected = exact_product(format_, a_values, b_values, kK);
  for_each_schedule([&] {
    const Buffer<uint32_t> c(expected.size());
    launch(kM / kTile, a, b, c, a_scales, b_scales, kN, kK);
    ASSERT_EQ(c.read(), expected);
  });
}

using TritonAttention = Triton;

TEST_P(TritonAttention, IsWithinHalfPrecision) {
  constexpr size_t kLength = 384, kHead = 64;
  const auto q = small_numbers(kTile * kHead, 1, 0.125), k = small_numbers(kLength * kHead, 2, 0.125);
  const auto v = small_numbers(kLength * kHead, 3);
  const auto scores = exact_product(format_, q, k, kHead);
  std::vector<float> expected;
  for (size_t i = 0; i < q.size(); ++i) {
    double sum = 0, total_weight = 0;
    for (size_t j = 0; j < kLength; ++j) {
      const double weight = std::exp2(std::bit_cast<float>(scores[i / kHead * kLength + j]));
      sum += weight * v[j * kHead + i % kHead];
      total_weight += weight;
    }
    expected.push_back(sum / total_weight);
  }
  for_each_schedule([&] {
    const Buffer<float> out(expected.size());
    launch(1, Buffer(format_.encode(q)), Buffer(format_.encode(k)), Buffer(format_.encode(v)), out, int{kLength});
    // Each weight is rounded to f16, and no value exceeds 7.
    ASSERT_THAT(out.read(), testing::Pointwise(testing::FloatNear(7 * 0x1p-11), expected));
  });
}

void PrintTo(const Variant& variant, std::ostream* out) { *out << variant.name(); }

const std::string kFromRegisters = R"(wgmma.mma_async[^;]*\}, \{)";
const std::string kFromTensorMemory = R"(tcgen05.mma[^;]*\], \[)";

const std::vector<Variant> kGemms = {
    {"pointer", kS8, 80},
    {"pointer", kTf32, 80},
    {"transposed", kF16, 80},
    {"pointer", kE4m3, 89},
    {"transposed", kBf16, 89},
    {"pointer", kS8, 90},
    {"transposed", kF16, 90},
    {"transposed", kE5m2, 90},
    {"tma", kE4m3, 90},
    {"tma", kBf16, 90},
    {"tma", kTf32, 90},
    {"transposed", kBf16, 100},
    {"transposed", kE4m3, 100},
    {"tma", kE5m2, 100},
    {"tma", kTf32, 100},
    {"specialised", kF16, 100},
    {"computed", kE4m3, 90, {kFromRegisters}},
};
INSTANTIATE_TEST_SUITE_P(, TritonGemm, testing::ValuesIn(kGemms), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(
    , TritonBoxes,
    testing::Values(Variant{"rank3", kBf16, 90, {"3d.shared", "3d.global", "m64n256k16", "stmatrix"}},
                    Variant{"rank4", kE4m3, 100, {"4d.shared", "4d.global"}}),
    testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, TritonScaled,
                         testing::Values(Variant{"scaled", kE4m3, 100, {"tcgen05.mma[^;]*block_scale"}},
                                         Variant{"scaled", kE4m3, 120, {"mma.sync[^;]*block_scale"}}),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, TritonAttention,
                         testing::Values(Variant{"attention", kF16, 80},
                                         Variant{"attention", kF16, 90, {kFromRegisters}},
                                         Variant{"attention", kF16, 100, {kFromTensorMemory}}),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, TritonChain,
                         testing::Values(Variant{"link", kTf32, 100, {"griddepcontrol.wait", "redux[^;]*f32"}}),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, Gluon,
                         testing::Values(Variant{"stored", kE4m3, 100, {kFromTensorMemory, "fma.rn.f32x2"}}),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, GluonScaled,
                         testing::Values(Variant{"storedscaled", kE4m3, 100, {kFromTensorMemory, "block_scale"}}),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, GluonPair, testing::Values(Variant{"paired", kE4m3, 100, {"mma.cta_group::2"}}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace kernelc::ptxsim
