// Products whose fragments, swizzles, descriptors and tensor-memory layouts all come from CuTe must be exact.
// Shared memory is filled by plain stores, so a mistake made alike in TMA and in the tensor cores cannot cancel.
#include <filesystem>
#include <sstream>

#include "tests/ptxsim/formats.hpp"
#include "tests/ptxsim/im2col.hpp"
#include "tests/ptxsim/proofs/python.hpp"
#include "tests/ptxsim/rig.hpp"

namespace kernelc::ptxsim {
namespace {

constexpr size_t kCuteN = 128, kCuteK = 128;

std::vector<std::string> cute_options() {
  static const std::string package = run_python(
      R"py(-c 'from importlib.metadata import distribution as d; print(d("nvidia-cutlass").locate_file(""), end="")')py");
  return {"-DNDEBUG", "-I" + package + "/cutlass_library/source/include", "-I" CUDA_INCLUDE,
          "-I" CUDA_INCLUDE "/cccl"};
}

std::string compile_with_cute(const Device& device, const std::string& file = "cute.cu") {
  return device.compile(file, cute_options());
}

struct Product {
  std::string kernel;
  Format format;
  size_t m;
};

void expect_exact(int sm, unsigned threads, const std::vector<Product>& products) {
  const Device device(sm);
  const Module module(compile_with_cute(device));
  for (const auto& [kernel, format, m] : products) {
    auto a_values = small_numbers(m * kCuteK, 1);
    auto b_values = small_numbers(kCuteN * kCuteK, 2);
    const Buffer a(format.encode(a_values)), b(format.encode(b_values));
    const bool scaled = kernel == "scaled";
    const Buffer a_scales(scaled ? apply_scales(a_values, kCuteK, 3) : std::vector<uint8_t>(1));
    const Buffer b_scales(scaled ? apply_scales(b_values, kCuteK, 4) : std::vector<uint8_t>(1));
    const Buffer<uint32_t> c(m * kCuteN);
    EXPECT_EQ(module.launch(kernel, {1, threads, 130 * 1024}, a, b, c, a_scales, b_scales), CUDA_SUCCESS) << kernel;
    EXPECT_TRUE(c.read() == exact_product(format, a_values, b_values, kCuteK)) << kernel;
  }
}

TEST(Cute, MmaFragments) {
  expect_exact(90, 32,
               {{"mma_s8", kS8, 16},
                {"mma_e4m3", kE4m3, 16},
                {"mma_f16", kF16, 16},
                {"mma_bf16", kBf16, 16},
                {"mma_tf32", kTf32, 16}});
}

TEST(Cute, WgmmaFragmentsAndDescriptors) {
  expect_exact(90, 128,
               {{"k_none_32", kS8, 64}, {"k_64_128", kS8, 64}, {"mn_none_32", kF16, 64}, {"mn_64_128", kF16, 64}});
}

TEST(Cute, Tcgen05DescriptorsAndTensorMemory) {
  expect_exact(100, 128,
               {{"k_none_32", kS8, 128},
                {"k_64_128", kS8, 64},
                {"mn_none_32", kF16, 128},
                {"mn_64_128", kF16, 64},
                {"mn_bytes", kS8, 128},
                {"scaled", kE4m3, 128}});
}

TEST(Cute, TmaSwizzles) {
  const Device device(90);
  const Module module(compile_with_cute(device));
  for (const auto swizzle : {CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_SWIZZLE_32B, CU_TENSOR_MAP_SWIZZLE_64B,
                             CU_TENSOR_MAP_SWIZZLE_128B}) {
    const cuuint32_t span = 16U << swizzle;
    const auto values = random_bits<uint8_t>(size_t{32} * span, 1);
    const Buffer in(values);
    const Buffer<uint8_t> out(values.size());
    check(module.launch("unswizzle", {1, 1, 4096},
                        tensor_map(in.address(), 1, {span, 32}, span, {span, 32}, swizzle), span, out));
    EXPECT_EQ(out.read(), values) << span;
  }
}

// CuTe makes its im2col maps on the host, and only if it takes the compiler for nvcc.
std::string cute_im2col_program() {
  const std::string program = PTXSIM_GENERATED "/cute_im2col";
  std::filesystem::create_directories(PTXSIM_GENERATED);
  std::string command = "'" HOST_COMPILER
                        "' -std=c++17 -w -x c++ -D__CUDACC_VER_MAJOR__=12 "
                        "-DCUTLASS_ENABLE_DIRECT_CUDA_DRIVER_CALL '" PTXSIM_PROOFS "/../kernels/cute_im2col.cu'";
  for (const std::string& option : cute_options()) command += " '" + option + "'";
  run_command(command + " -o '" + program + "'");
  return program;
}

struct SlidingAxis {
  int size, taps, stride, dilation, padding;

  int positions() const { return (size + 2 * padding - (taps - 1) * dilation - 1) / stride + 1; }
  int source(int position, int tap) const { return position * stride + tap * dilation - padding; }
  bool holds(int coordinate) const { return coordinate >= 0 && coordinate < size; }
  std::string words() const {
    std::string all;
    for (const int number : {size, taps, stride, dilation, padding}) all += " " + std::to_string(number);
    return all;
  }
};

TEST_F(Im2col, CutlassOperandsUnfoldAConvolution) {
  constexpr int kImages = 3;
  const std::string program = cute_im2col_program();
  using Axes = std::pair<SlidingAxis, SlidingAxis>;
  for (const auto& [down, across] : {Axes{{7, 3, 1, 1, 1}, {9, 3, 1, 1, 1}}, Axes{{7, 2, 2, 1, 1}, {9, 3, 3, 2, 2}},
                                     Axes{{10, 1, 2, 1, 0}, {8, 7, 2, 1, 3}}}) {
    std::istringstream printed(
        run_command("'" + program + "' " + std::to_string(kImages) + down.words() + across.words()));
    Im2colGeometry map{{0, 0, kImages}, {0, 0}, {0, 0}, {0, 0}};
    for (const int axis : {0, 1})
      printed >> map.sizes[axis] >> map.lower[axis] >> map.upper[axis] >> map.steps[axis];
    check(encode(map));
    const int lines = kImages * down.positions();
    for (int first = 0; first < lines * across.positions(); first += kColumnPixels) {
      for (int tap = 0; tap < down.taps * across.taps; ++tap) {
        Im2colColumn column{4};
        ASSERT_TRUE(printed >> column.at[0] >> column.at[1] >> column.at[2] >> column.at[3] >> column.offsets[0] >>
                    column.offsets[1]);
        std::vector<int> numbers;
        for (int window = first; window < first + kColumnPixels; ++window) {
          const int line = window / across.positions();
          const int y = down.source(line % down.positions(), tap / across.taps);
          const int x = across.source(window % across.positions(), tap % across.taps);
          const bool exists = line < lines && down.holds(y) && across.holds(x);
          numbers.push_back(exists ? 1 + (line / down.positions() * down.size + y) * across.size + x : 0);
        }
        expect_pixels(column, numbers);
      }
    }
  }
}

class CuteClusters : public testing::Test {
 protected:
  static constexpr unsigned kSharedBytes = 129 * 1024;

  Device device_{100};
  Module module_{compile_with_cute(device_, "cute_clusters.cu")};
};

TEST_F(CuteClusters, MulticastThroughCutlassPipeline) {
  constexpr int kTiles = 5;
  const auto values = random_bits<uint8_t>(size_t{kTiles} * 32 * 128, 1);
  auto twice = values;
  twice.insert(twice.end(), values.begin(), values.end());
  const Buffer in(values);
  const auto map =
      tensor_map(in.address(), 1, {128, values.size() / 128}, 128, {128, 16}, CU_TENSOR_MAP_SWIZZLE_128B);
  for_each_schedule([&] {
    const Buffer<uint8_t> out(twice.size());
    check(module_.launch("multicast", {2, 160, kSharedBytes}, map, kTiles, out));
    ASSERT_EQ(out.read(), twice);
  });
}

TEST_F(CuteClusters, PairsShareOperandsAndScales) {
  for (const bool scaled : {false, true}) {
    const Format& format = scaled ? kE4m3 : kF16;
    auto a_values = small_numbers(256 * kCuteK, 1), b_values = small_numbers((scaled ? 256 : 128) * kCuteK, 2);
    const Buffer a(format.encode(a_values)), b(format.encode(b_values));
    const Buffer a_scales(scaled ? apply_scales(a_values, kCuteK, 3) : std::vector<uint8_t>(1));
    const Buffer b_scales(scaled ? apply_scales(b_values, kCuteK, 4) : std::vector<uint8_t>(1));
    const auto expected = exact_product(format, a_values, b_values, kCuteK);
    for_each_schedule([&] {
      const Buffer<uint32_t> c(expected.size());
      check(module_.launch(scaled ? "scaled_pair" : "transposed_pair", {2, 128, kSharedBytes}, a, b, c, a_scales,
                           b_scales));
      ASSERT_TRUE(c.read() == expected) << format.name;
    });
  }
}

TEST_F(CuteClusters, TwoPairsThroughCutlassPipeline) {
  constexpr int kSteps = 5;
  constexpr size_t kDepth = kSteps * kCuteK;
  const auto a_values = small_numbers(256 * kDepth, 1, 18), b_values = small_numbers(kCuteN * kDepth, 2, 17);
  const auto expected = exact_product(kS8, a_values, b_values, kDepth);
  const Buffer a(kS8.encode(a_values)), b(kS8.encode(b_values));
  for_each_schedule([&] {
    const Buffer<uint32_t> c(expected.size());
    check(module_.launch(
        "pipelined_pairs", {4, 128, kSharedBytes},
        tensor_map(a.address(), 1, {kDepth, 256}, kDepth, {128, 64}, CU_TENSOR_MAP_SWIZZLE_128B),
        tensor_map(b.address(), 1, {kDepth, kCuteN}, kDepth, {128, 32}, CU_TENSOR_MAP_SWIZZLE_128B), c, kSteps));
    ASSERT_TRUE(c.read() == expected);
  });
}

}  // namespace
}  // namespace kernelc::ptxsim
