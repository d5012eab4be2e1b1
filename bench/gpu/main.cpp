// kernelc-bench-gpu: FP64 products and factorisations, beside cuBLAS and cuSOLVER.
#include "bench/gemm_program.hpp"
#include "bench/gpu/bench.hpp"

int main(int argc, char** argv) {
  using namespace kernelc::bench;
  return benchmark_main(argc, argv, [] {
    GpuBench bench;
    add_products(bench);
    add_factorizations(bench);
    benchmark::RunSpecifiedBenchmarks();
    // The cases hold their peers, which must go before the device does.
    benchmark::ClearRegisteredBenchmarks();
    if (bench.has_failed()) throw std::runtime_error("a benchmark failed");
  });
}
