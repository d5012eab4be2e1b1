/* What libptxsim exports besides the CUDA Driver API: fault reports, counters and scheduling options.
 *
 * Environment, read once when the library is first used:
 *   PTXSIM_GPU=NAME                show one device, as that real GPU (h100, say), and take CUBINs
 *   PTXSIM_MULTIPROCESSORS=N       of every device (default 4, or the real GPU's)
 *   PTXSIM_COMPLETION=late|early   when asynchronous copies and products finish (default late)
 *   PTXSIM_SEED=N                  0 runs warps in order; any other value shuffles them reproducibly
 *   PTXSIM_GLOBAL_RACES=0          do not look for races on global memory
 *   PTXSIM_MEMORY_MIB=N            the memory size of every device
 *   PTXSIM_THREADS=N               host threads that run blocks (default: all)
 *   PTXSIM_FAIL_ALLOCATION=N       as ptxsim_fail_allocation
 *   PTXSIM_FAIL_LAUNCH=N           as ptxsim_fail_launch
 *   PTXSIM_COUNTERS=FILE           write the counters there, as JSON, when the library is unloaded
 *   PTXSIM_PROFILE=FILE            likewise, how often warps reached each line of each kernel's PTX
 */
#ifndef PTXSIM_H_
#define PTXSIM_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PTXSIM_API __attribute__((visibility("default")))

typedef enum ptxsim_completion { PTXSIM_COMPLETE_LATE = 0, PTXSIM_COMPLETE_EARLY = 1 } ptxsim_completion;

typedef enum ptxsim_instruction_class {
  PTXSIM_INTEGER,     /* integer and bit arithmetic, moves, selects, conversions without an f64 */
  PTXSIM_FP16,        /* f16 and bf16 arithmetic */
  PTXSIM_FP32,        /* f32 arithmetic and comparisons */
  PTXSIM_FP64,        /* f64 arithmetic and comparisons, and conversions to or from f64 */
  PTXSIM_TENSOR,      /* mma, wgmma and tcgen05.mma on anything but f64 */
  PTXSIM_TENSOR_FP64, /* mma on f64 */
  PTXSIM_MEMORY,      /* loads, stores, atomics and copies */
  PTXSIM_CONTROL,     /* branches, calls, barriers, fences, waits, shuffles and votes */
  PTXSIM_INSTRUCTION_CLASSES
} ptxsim_instruction_class;

typedef enum ptxsim_shared_class {
  PTXSIM_SHARED_LOAD,
  PTXSIM_SHARED_STORE,
  PTXSIM_SHARED_ATOMIC,
  PTXSIM_SHARED_LDMATRIX,
  PTXSIM_SHARED_STMATRIX,
  PTXSIM_SHARED_CP_ASYNC,
  PTXSIM_SHARED_CLASSES
} ptxsim_shared_class;

/* Totals over the launches of one kernel. An instruction counts once for each warp that executes it. */
typedef struct ptxsim_counters {
  uint64_t launches;
  uint64_t global_load_bytes;
  uint64_t global_store_bytes;
  uint64_t global_load_sectors; /* distinct 32-byte sectors of each warp instruction, summed */
  uint64_t global_store_sectors;
  uint64_t tensor_multiply_adds;
  uint64_t instructions[PTXSIM_INSTRUCTION_CLASSES];
  uint64_t shared_wavefronts[PTXSIM_SHARED_CLASSES];
  uint64_t shared_bank_conflicts[PTXSIM_SHARED_CLASSES]; /* wavefronts beyond the fewest possible */
  uint64_t blocks;
  uint64_t busiest_block_instructions; /* of all classes, in the block of each launch that executed most */
  uint64_t overlapping_launches;       /* dependent launches that came straight after another kernel */
} ptxsim_counters;

PTXSIM_API void ptxsim_set_completion(ptxsim_completion completion);
PTXSIM_API void ptxsim_set_seed(uint64_t seed);

/* The nth allocation, or the nth kernel to start, counted from now and from 1, fails. With 0, none does. */
PTXSIM_API void ptxsim_fail_allocation(uint64_t nth);
PTXSIM_API void ptxsim_fail_launch(uint64_t nth);
/* Likewise, but for lack of memory, which a driver may need for a kernel's code and stacks. */
PTXSIM_API void ptxsim_starve_launch(uint64_t nth);

/* The report of the latest fault, or "" if there was none. It is valid until this thread asks again. */
PTXSIM_API const char* ptxsim_last_report(void);
PTXSIM_API void ptxsim_clear_report(void);

/* The kernels launched since the last reset, in order of name. A name is valid until the next reset. */
PTXSIM_API size_t ptxsim_kernel_count(void);
PTXSIM_API const char* ptxsim_kernel_name(size_t index);

/* Sums the counters of the kernels whose name contains `name_part` ("" for all), and returns how many did. */
PTXSIM_API size_t ptxsim_read_counters(const char* name_part, ptxsim_counters* counters);
PTXSIM_API void ptxsim_reset_counters(void);

#ifdef __cplusplus
}
#endif

#endif /* PTXSIM_H_ */
