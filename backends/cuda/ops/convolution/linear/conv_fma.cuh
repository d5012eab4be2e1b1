// A convolution in true f32, on the FMA loop: a block for each tile and part of k.
#pragma once

#include "backends/cuda/ops/convolution/linear/gather.cuh"
#include "backends/cuda/ops/convolution/pack_images.cuh"
#include "backends/cuda/ops/linear/matmul_fma.cuh"

namespace kernelc::cuda {

// As FmaLoader, the block covers 32 rows by 8 terms at a time, with a warp along whichever is closer in memory.
template <int Rows>
class FmaGatherLoader {
 public:
  KC_HD FmaGatherLoader(const ConvArguments& job, const MatmulPass& pass)
      : gather_(job, pass, own_row(job)),
        term_(pass.first_term + own_term(job)),
        line_(own_term(job) * FmaShape::pitch(Rows)),
        offset_(fma_offset(own_row(job))) {}

  KC_HD void load_step(uint32_t stage) {
#pragma unroll
    for (int term = 0; term < FmaShape::kStepK; term += 8) {
      const uint32_t line = stage + line_ + term * FmaShape::pitch(Rows);
      gather_.copy(term_ + term, [&](int i) { return line + (offset_ ^ i % 2 * 16) + i * 128; });
    }
    term_ += FmaShape::kStepK;
  }

 private:
  KC_HD static int own_row(const ConvArguments& job) {
    return job.work.operands.a.transposed ? threadIdx.x % 32 : threadIdx.x / 8;
  }
  KC_HD static int own_term(const ConvArguments& job) {
    return job.work.operands.a.transposed ? threadIdx.x / 32 : threadIdx.x % 8;
  }

  Gather<sizeof(float), Rows / 32, 32> gather_;
  uint32_t term_;
  uint32_t line_;
  uint32_t offset_;
};

template <class Traits, int Rows>
__global__ void __launch_bounds__(kBlockThreads, Rows < 128 ? 2 : 1)
    conv_fma(const __grid_constant__ ConvArguments job) {
  using Loader = FmaGatherLoader<Rows>;
  await_prior_grids();
  const MatmulPass pass = MatmulPasses<Rows>(job.work)[blockIdx.x];
  FmaLoop<Traits, Rows, Loader>(Loader(job, pass), job.work.operands.b, pass).run(pass, [&] {
    return MatmulEpilogue<Traits>(job, pass, 0);
  });
}

}  // namespace kernelc::cuda
