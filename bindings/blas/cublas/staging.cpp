#include "bindings/blas/cublas/staging.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>

#include "bindings/blas/cuda_driver.hpp"

namespace kernelc::blas {
namespace {

// A matrix is a list of runs, along which neighbouring threads go. Distances are in bytes.
struct CopiedSide {
  const void* list;  // if it is not null, `start` counts from the address that this has for the matrix
  int64_t start;
  int64_t matrix_step;
  int64_t run_step;
  int64_t entry_step;
};

struct CopyArguments {
  CopiedSide from;
  CopiedSide to;
  int64_t matrices;
  int64_t runs;
  int64_t run_doubles;
  int64_t is_complex;
};
static_assert(sizeof(CopyArguments) == 112);

// x is a double's place in its run, y the run and z the matrix. The grid covers x, and strides over the others.
constexpr const char* kCopyKernel = R"(
.version 7.0
.target sm_80
.address_size 64

.visible .entry copy_matrices(.param .align 8 .b8 job[112]) {
  .reg .pred %p;
  .reg .b32 %block, %size, %thread, %shift;
  .reg .b64 %x, %y, %z, %first_y, %y_step, %z_step, %t, %entry, %part, %value, %matrices, %runs;
  .reg .b64 %from, %to, %source, %target;

  mov.u32 %block, %ctaid.x;
  mov.u32 %size, %ntid.x;
  mov.u32 %thread, %tid.x;
  cvt.u64.u32 %t, %thread;
  mad.wide.u32 %x, %block, %size, %t;
  ld.param.u64 %t, [job+96];
  setp.ge.u64 %p, %x, %t;
  @%p bra DONE;
  ld.param.u64 %t, [job+104];
  and.b64 %part, %x, %t;
  shl.b64 %part, %part, 3;
  cvt.u32.u64 %shift, %t;
  shr.u64 %entry, %x, %shift;

  mov.u32 %block, %ctaid.y;
  mov.u32 %size, %ntid.y;
  mov.u32 %thread, %tid.y;
  cvt.u64.u32 %t, %thread;
  mad.wide.u32 %first_y, %block, %size, %t;
  mov.u32 %block, %nctaid.y;
  mul.wide.u32 %y_step, %block, %size;
  mov.u32 %block, %ctaid.z;
  cvt.u64.u32 %z, %block;
  mov.u32 %block, %nctaid.z;
  cvt.u64.u32 %z_step, %block;
  ld.param.u64 %matrices, [job+80];
  ld.param.u64 %runs, [job+88];

MATRIX:
  setp.ge.u64 %p, %z, %matrices;
  @%p bra DONE;

  mov.u64 %from, 0;
  ld.param.u64 %t, [job+0];
  setp.ne.u64 %p, %t, 0;
  mad.lo.s64 %t, %z, 8, %t;
  @%p ld.global.u64 %from, [%t];
  ld.param.u64 %t, [job+8];
  add.s64 %from, %from, %t;
  ld.param.u64 %t, [job+16];
  mad.lo.s64 %from, %z, %t, %from;
  ld.param.u64 %t, [job+32];
  mad.lo.s64 %from, %entry, %t, %from;
  add.s64 %from, %from, %part;

  mov.u64 %to, 0;
  ld.param.u64 %t, [job+40];
  setp.ne.u64 %p, %t, 0;
  mad.lo.s64 %t, %z, 8, %t;
  @%p ld.global.u64 %to, [%t];
  ld.param.u64 %t, [job+48];
  add.s64 %to, %to, %t;
  ld.param.u64 %t, [job+56];
  mad.lo.s64 %to, %z, %t, %to;
  ld.param.u64 %t, [job+72];
  mad.lo.s64 %to, %entry, %t, %to;
  add.s64 %to, %to, %part;

  add.s64 %z, %z, %z_step;
  mov.u64 %y, %first_y;
RUN:
  setp.ge.u64 %p, %y, %runs;
  @%p bra MATRIX;
  ld.param.u64 %t, [job+24];
  mad.lo.s64 %source, %y, %t, %from;
  ld.param.u64 %t, [job+64];
  mad.lo.s64 %target, %y, %t, %to;
  ld.global.u64 %value, [%source];
  st.global.u64 [%target], %value;
  add.s64 %y, %y, %y_step;
  bra RUN;

DONE:
  ret;
}
)";

// The one for this thread's context. Modules are never unloaded.
void* copy_kernel() {
  struct Loaded {
    std::mutex mutex;
    std::map<void*, void*> kernels;
  };
  // Never destroyed, since a program may call cuBLAS while it exits.
  static Loaded& loaded = *new Loaded;
  void* context = nullptr;
  call_driver("cuCtxGetCurrent", &context);
  const std::scoped_lock lock(loaded.mutex);
  void*& kernel = loaded.kernels[context];
  if (kernel == nullptr) {
    void* module = nullptr;
    call_driver("cuModuleLoadData", &module, kCopyKernel);
    call_driver("cuModuleGetFunction", &kernel, module, static_cast<const char*>("copy_matrices"));
  }
  return kernel;
}

bool runs_along_rows(const Matrix& x) {
  return x.rows == 1 || (x.columns > 1 && std::abs(x.column_stride) < std::abs(x.row_stride));
}

// The copies of one call.
class Stager {
 public:
  Stager(const Call& call, void* stream) : batches_(call.batches), width_(call.width), stream_(stream) {}

  // A matrix of the same shape and structure, in memory that lasts for the work that is queued while this lives.
  Matrix room_like(const Matrix& x) {
    Matrix packed = x;
    const bool by_rows = runs_along_rows(x);
    packed.row_stride = width_ * (by_rows ? x.columns : 1);
    packed.column_stride = width_ * (by_rows ? 1 : x.rows);
    packed.batch_stride = width_ * x.rows * x.columns;
    call_driver("cuMemAllocAsync", &packed.data, batches_ * packed.batch_stride * sizeof(double), stream_);
    memory_.emplace_back(packed.data,
                         [stream = stream_](void* held) { driver_status("cuMemFreeAsync", held, stream); });
    return packed;
  }

  Matrix gathered(const Matrix& x, const void* list) {
    if (list == nullptr) return x;
    const Matrix packed = room_like(x);
    copy(x, list, packed, nullptr);
    return packed;
  }

  void copy(const Matrix& from, const void* from_list, const Matrix& to, const void* to_list) const {
    constexpr int64_t kBytes = sizeof(double);
    const bool by_rows = runs_along_rows(to);
    const auto side = [&](const Matrix& x, const void* list) {
      return CopiedSide{list, reinterpret_cast<intptr_t>(x.data) - reinterpret_cast<intptr_t>(list),
                        list == nullptr ? kBytes * x.batch_stride : 0,
                        kBytes * (by_rows ? x.row_stride : x.column_stride),
                        kBytes * (by_rows ? x.column_stride : x.row_stride)};
    };
    CopyArguments job{side(from, from_list),
                      side(to, to_list),
                      batches_,
                      by_rows ? to.rows : to.columns,
                      width_ * (by_rows ? to.columns : to.rows),
                      width_ - 1};
    constexpr int64_t kMostBlocksUp = 65535;
    constexpr unsigned kAlong = 32;
    constexpr unsigned kAcross = 8;
    // A thread finds its matrix once for several runs.
    constexpr int64_t kRunsOfABlock = int64_t{4} * kAcross;
    const auto blocks = [](int64_t count, int64_t each, int64_t most) {
      return static_cast<unsigned>(std::min((count + each - 1) / each, most));
    };
    std::array<void*, 1> parameters{&job};
    call_driver("cuLaunchKernel", copy_kernel(), blocks(job.run_doubles, kAlong, INT32_MAX),
                blocks(job.runs, kRunsOfABlock, kMostBlocksUp), blocks(batches_, 1, kMostBlocksUp), kAlong, kAcross,
                1U, 0U, stream_, parameters.data(), static_cast<void**>(nullptr));
  }

 private:
  int64_t batches_;
  int64_t width_;
  void* stream_;
  std::vector<std::shared_ptr<void>> memory_;
};

}  // namespace

Outcome offer_staged(const char* routine, const Call& call, const Staging& staging, void* stream) noexcept {
  const auto around = [&](const RunCall& run) {
    Stager stager(call, stream);
    Call staged = call;
    staged.a = stager.gathered(call.a, staging.a_list);
    staged.b = stager.gathered(call.b, staging.b_list);
    if (staging.c_list != nullptr) staged.c = stager.room_like(call.c);
    if (call.reads_its_output() && staging.addend) {
      stager.copy(*staging.addend, staging.addend_list, staged.c, nullptr);
    } else if (call.reads_its_output() && staging.c_list != nullptr) {
      stager.copy(call.c, staging.c_list, staged.c, nullptr);
    }
    run(staged);
    if (staging.c_list != nullptr) stager.copy(staged.c, nullptr, call.c, staging.c_list);
  };
  return offer_on_stream(routine, call, stream, std::cref(around));
}

}  // namespace kernelc::blas
