// Ada, and the Blackwell chips whose tensor cores are likewise driven by mma.sync. No recording shows how many bits
// the FP8 accumulators of the latter keep, so they are taken to keep as few as those of Ada. Their
// block-scaled instruction needs an architecture's or a family's own target.
#include "backends/cuda/host/backend.hpp"

namespace kernelc::cuda {
namespace {

constexpr Target kTargets[] = {
    {.name = "sm_89", .code = "sm_89", .fp8 = Fp8Path::kPromoted},
    {.name = "sm_120", .code = "sm_120f", .fp8 = Fp8Path::kPromoted},
    {.name = "sm_121", .code = "sm_121a", .fp8 = Fp8Path::kPromoted, .also_runs = "sm_120"},
};

}  // namespace
}  // namespace kernelc::cuda

const kc_plugin* kc_plugin_entry() { return kernelc::cuda::plugin_for<kernelc::cuda::kTargets>(); }
