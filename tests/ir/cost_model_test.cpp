// What the cost model picks, with the device table's specs.
#include <gtest/gtest.h>

#include <algorithm>

#include "ir/ops/ozaki/linear/cost.hpp"
#include "runtime/config/device_table.hpp"

namespace kernelc::codegen {
namespace {

using plan::constant;

plan::Target device(const std::string& name, std::vector<plan::Target::Unit> units) {
  return {"test", std::move(units), name, runtime::DeviceTable(std::nullopt).named(name).specs};
}

plan::Target gpu(const std::string& name, int fp8_exact_bits) {
  return device(name, {{"fp64", "fp64", 0.85}, {"int8", "int8", 0.6, 30}, {"fp8", "fp8", 0.6, fp8_exact_bits}});
}

const plan::Target kRtx4090 = gpu("RTX 4090", 14);
const plan::Target kH100 = gpu("H100", 14);
const plan::Target kB300 = gpu("B300", 24);

ir::GemmProblem sizes(double m, double n, double k) { return {constant(1), constant(m), constant(n), constant(k)}; }

double seconds(const ir::Method& method, const plan::Target& target, const ir::GemmProblem& problem) {
  return ir::known_seconds(ir::gemm_seconds(method, problem), target).value();
}

std::string pick(const plan::Target& target, ir::GemmProblem problem, std::string contract = "standard") {
  problem.contract = {std::move(contract)};
  return std::ranges::min(ir::gemm_methods(target, problem.contract), {},
                          [&](const ir::Method& method) { return seconds(method, target, problem); })
      .name;
}

std::string pick(const plan::Target& target, double n) { return pick(target, sizes(n, n, n)); }

TEST(CostModel, WeakFp64GoesToResiduesFromSmallSizes) {
  EXPECT_EQ(pick(kRtx4090, 128), "native");
  for (const double n : {512, 2048, 16384}) EXPECT_EQ(pick(kRtx4090, n), "int8") << n;
}

TEST(CostModel, StrongFp64StaysNativeUntilSizesAreLarge) {
  for (const double n : {128, 1024, 2048}) EXPECT_EQ(pick(kH100, n), "native") << n;
  EXPECT_EQ(pick(kH100, 16384), "int8");
}

TEST(CostModel, Fp8WinsWhereInt8WasCut) { EXPECT_EQ(pick(kB300, 4096), "fp8"); }

TEST(CostModel, ThinShapesStayNative) {
  for (const plan::Target& target : {kRtx4090, kH100, kB300}) {
    EXPECT_EQ(pick(target, sizes(16384, 1, 16384)), "native");
    EXPECT_EQ(pick(target, sizes(16384, 16384, 2)), "native");
    EXPECT_EQ(pick(target, sizes(2, 2, 1e8)), "native");
  }
}

TEST(CostModel, AProcessorStaysNative) {
  const plan::Target cpu =
      device("cpu", {{"fp64", "fp64", 0.9}, {"int8", "int8", 0.8, 30}, {"fp8", "int8", 0.8, 24}});
  for (const double n : {8, 512, 16384}) EXPECT_EQ(pick(cpu, n), "native") << n;
  EXPECT_EQ(pick(cpu, sizes(512, 512, 512), "exact"), "int8");
}

TEST(CostModel, AUnitWithNoSpecIsNeverPicked) {
  plan::Target target = kB300;
  target.specs.erase("fp8");
  EXPECT_EQ(pick(target, 4096), "int8");
}

TEST(CostModel, NativeIsARoofline) {
  plan::Target target = kH100;
  target.specs = {{"launch", 4e-6}, {"fp64", 67e12}, {"bandwidth", 3.35e12}};
  const ir::Method native = ir::gemm_methods(kH100, {}).front();
  EXPECT_DOUBLE_EQ(seconds(native, target, sizes(4000, 4000, 4000)), 4e-6 + 2 * 64e9 / (0.85 * 67e12));
  ir::GemmProblem update = sizes(1000, 1000, 1);
  update.batch = constant(3);
  update.reads_c = true;
  EXPECT_DOUBLE_EQ(seconds(native, target, update), 4e-6 + 3 * (8 * 2000 + 16 * 1e6) / 3.35e12);
}

TEST(CostModel, AStricterContractCostsMore) {
  const auto on_int8 = [](const char* contract, int bits) {
    ir::GemmProblem problem = sizes(4096, 4096, 4096);
    problem.contract = {contract, bits};
    const auto methods = ir::gemm_methods(kRtx4090, problem.contract);
    return seconds(*std::ranges::find(methods, "int8", &ir::Method::name), kRtx4090, problem);
  };
  EXPECT_LT(on_int8("bits", 24), on_int8("standard", 0));
  EXPECT_LT(on_int8("standard", 0), on_int8("exact", 0));
}

}  // namespace
}  // namespace kernelc::codegen
