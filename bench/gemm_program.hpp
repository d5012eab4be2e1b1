// What the GEMM benchmarks share: the program, its report, and their main function.
#pragma once

#include <benchmark/benchmark.h>

#include <cstdio>
#include <kernelc/compiler.hpp>
#include <nlohmann/json.hpp>

namespace kernelc::bench {

inline Instance gemm_instance(const Context& context, const Device& device, const char* fp64, const char* accuracy,
                              const std::string& element = "f64") {
  const std::string source = "!matrix = tensor<?x?x" + element + R"(>
func.func @gemm(%a: !matrix, %b: !matrix) -> !matrix {
  %c = kc.gemm %a, %b : (!matrix, !matrix) -> !matrix
  return %c : !matrix
})";
  const CompileOptions options{
      .source = source, .architectures = {device.architecture()}, .fp64 = fp64, .accuracy = accuracy};
  return Instance(Function(compile(context, options), device));
}

inline nlohmann::json main_step(Instance& instance) {
  const nlohmann::json steps = nlohmann::json::parse(instance.report()).at("steps");
  for (const nlohmann::json& step : steps) {
    if (step.contains("fp64")) return step;
  }
  throw std::runtime_error("the report has no FP64 step");
}

// Twice DGEMM's bound for normal data, whose |A||B| is about 0.64 n.
inline bool agree(std::span<const double> ours, std::span<const double> theirs, int n) {
  return std::ranges::equal(ours, theirs,
                            [n](double x, double y) { return std::abs(x - y) <= 2 * 0x1p-53 * n * n; });
}

inline int benchmark_main(int argc, char** argv, void (*run)()) try {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  run();
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "error: %s\n", failure.what());
  return 1;
}

}  // namespace kernelc::bench
