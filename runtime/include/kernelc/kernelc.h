/* The embedding API of libkernelc.so. docs/guide/embedding.md walks through it.
 *
 * Errors. A function that can fail returns NULL on success, or an error that the caller frees.
 * Structs that start with `size` may grow: set it to sizeof the struct, and zero what you don't use.
 * Objects keep alive what they were made from, so they may be freed in any order. Freeing NULL does nothing.
 * Threads. An instance is used by one thread at a time. Everything else may be shared. */
#ifndef KERNELC_KERNELC_H
#define KERNELC_KERNELC_H

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KC_API __attribute__((visibility("default")))
#define KC_MAX_RANK 8

/* DLPack 1.x's type codes, which its older headers lack. */
#define KC_DL_BOOL 6
#define KC_DL_F8E4M3FN 10
#define KC_DL_F8E5M2 12
#define KC_DL_F8E8M0FNU 14

KC_API const char* kc_version(void);

/* ---- Errors and owned bytes ---- */

typedef struct kc_error kc_error;

typedef enum kc_error_code {
  KC_ERROR_INVALID_CALL = 1,    /* an unknown option value, backend or architecture; a null pointer */
  KC_ERROR_INVALID_PROGRAM = 2, /* IR, a bundle or a configuration file */
  KC_ERROR_INVALID_VALUE = 3,   /* an argument's or a result's type, shape or place */
  KC_ERROR_UNSUPPORTED = 4,
  KC_ERROR_UNAVAILABLE = 5, /* no such plugin, driver or device on this machine */
  KC_ERROR_OUT_OF_MEMORY = 6,
  KC_ERROR_FAILED = 7,
  KC_ERROR_STOPPED = 8 /* by kc_call.should_stop */
} kc_error_code;

KC_API kc_error_code kc_error_get_code(const kc_error* error);
KC_API const char* kc_error_message(const kc_error* error); /* lives as long as the error */
KC_API void kc_error_free(kc_error* error);

/* Bytes that the caller owns. A NUL follows them, so text can be used as it is. */
typedef struct kc_bytes kc_bytes;
KC_API const char* kc_bytes_data(const kc_bytes* bytes);
KC_API size_t kc_bytes_length(const kc_bytes* bytes);
KC_API void kc_bytes_free(kc_bytes* bytes);

/* ---- The context: configuration, plugins, the log and the cache ---- */

typedef struct kc_context kc_context;

typedef enum kc_log_level { KC_LOG_DEBUG = 0, KC_LOG_INFO = 1, KC_LOG_WARNING = 2 } kc_log_level;

typedef struct kc_context_options {
  size_t size;
  const char* config_path; /* NULL: look for kernelc.toml */
  const char* log_level;   /* NULL: as configured. "debug", "info", "warning" or "off" */
  void (*log)(void* user, kc_log_level level,
              const char* message); /* NULL: standard error. Any thread may call it */
  void* log_user;
} kc_context_options;

KC_API kc_error* kc_context_create(const kc_context_options* options /* or NULL */, kc_context** context);
KC_API void kc_context_free(kc_context* context);

/* Loads every plugin, and gives JSON:
 * {"version", "config": {"path" (or null), "backend", "fp64", "accuracy", "bits" (or null), "cache_dir",
 *                        "plugin_path": []},
 *  "simulator" (its path, or null), "device_table": [{"name", "architecture", "projection"}],
 *  "plugins": [{"name", "manifest", "library", "backend", "architectures": [], "rejected" (why, or null),
 *               "no_devices" (why, or null), "devices": [{"ordinal", "name", "architecture", "memory_bytes"}]}]} */
KC_API kc_error* kc_context_describe(kc_context* context, kc_bytes** json);

/* The value in force of "backend", "fp64", "accuracy", "variant", "log_level" or "blas_summary", as kernelc.toml
 * spells it; "bits", or the path of "config_path" or "device_table", or "" if there is none; and NULL for any other
 * key. It loads no plugin, and lives as long as the context. */
KC_API const char* kc_context_setting(const kc_context* context, const char* key);

/* JSON: {"directory", "entries", "bytes"}. */
KC_API kc_error* kc_cache_describe(kc_context* context, kc_bytes** json);
/* Removes the cache's entries, and no other file. */
KC_API kc_error* kc_cache_clear(kc_context* context);

/* ---- Devices ---- */

typedef struct kc_device kc_device;

typedef struct kc_device_options {
  size_t size;
  const char* backend; /* "auto", "cpu", "cuda[:N]", "sim:ARCH", or a third party's; NULL: as configured */
  int32_t threads;     /* 0: as configured, else one a core */
} kc_device_options;

KC_API kc_error* kc_device_open(kc_context* context, const kc_device_options* options /* or NULL */,
                                kc_device** device);
KC_API void kc_device_free(kc_device* device);

/* These live as long as the device. */
KC_API const char* kc_device_name(const kc_device* device);
KC_API const char* kc_device_plugin(const kc_device* device);
KC_API const char* kc_device_architecture(const kc_device* device); /* what to compile for */
KC_API DLDevice kc_device_location(const kc_device* device);        /* where its tensors must be */

/* For hosts with no allocator of their own. Zero bytes give NULL. A copy is ordered on the stream (a CUstream; NULL
 * for the default one, and on the CPU), and is complete on return. */
KC_API kc_error* kc_device_allocate(kc_device* device, size_t bytes, void** memory);
KC_API void kc_device_release(kc_device* device, void* memory);
KC_API kc_error* kc_device_upload(kc_device* device, void* to, const void* from, size_t bytes, void* stream);
KC_API kc_error* kc_device_download(kc_device* device, void* to, const void* from, size_t bytes, void* stream);
KC_API kc_error* kc_device_synchronize(kc_device* device, void* stream);
/* Whether the host is capturing the stream into a graph, so that nothing on it can be waited for. */
KC_API kc_error* kc_device_is_capturing(kc_device* device, void* stream, int32_t* capturing);

/* ---- Programs: compiled code for one or more architectures. kernelc/compiler.h makes them from IR. ---- */

typedef struct kc_program kc_program;

/* Opens a bundle, which holds executable code: open only those that you trust. `name` is for messages. */
KC_API kc_error* kc_program_load(kc_context* context, const void* bundle, size_t length, const char* name,
                                 kc_program** program);
KC_API kc_error* kc_program_save(const kc_program* program, kc_bytes** bundle);
KC_API void kc_program_free(kc_program* program);

/* JSON: {"format", "producer", "source_name", "options": {},
 *        "targets": [{"architecture", "plugin", "functions": [as kc_function_describe],
 *                     "files": [{"name", "bytes"}]}]} */
KC_API kc_error* kc_program_describe(const kc_program* program, kc_bytes** json);
/* `what` is "source", "plan", "cuda" or "ptx". */
KC_API kc_error* kc_program_text(const kc_program* program, const char* architecture, const char* what,
                                 kc_bytes** text);

/* ---- Functions: an entry of a program, loaded on a device. Immutable. ---- */

typedef struct kc_function kc_function;

typedef enum kc_value_kind { KC_VALUE_TENSOR = 0, KC_VALUE_SCALAR = 1, KC_VALUE_SPARSE = 2 } kc_value_kind;

/* An argument or a result, as the signature declares it. */
typedef struct kc_parameter {
  size_t size;
  const char* name;
  kc_value_kind kind;
  DLDataType dtype;
  const char* element; /* as the IR spells it */
  int32_t rank;
  int64_t shape[KC_MAX_RANK]; /* -1 for `?` */
  int32_t alias;              /* the argument that a result is written over, or -1 */
  int32_t pattern;            /* the argument whose pattern a sparse result has, or -1 */
} kc_parameter;

/* A NULL `entry` means the only public function. A target of an outdated bundle gives a warning, or an error if its
 * plugin can't run it. Both name `kernelc upgrade`; kc_upgrade in kernelc/compiler.h does the same in process. */
KC_API kc_error* kc_function_load(kc_program* program, kc_device* device, const char* entry,
                                  kc_function** function);
KC_API void kc_function_free(kc_function* function);

KC_API size_t kc_function_argument_count(const kc_function* function);
KC_API size_t kc_function_result_count(const kc_function* function);
/* These live as long as the function, and are NULL past the end. */
KC_API const kc_parameter* kc_function_argument(const kc_function* function, size_t index);
KC_API const kc_parameter* kc_function_result(const kc_function* function, size_t index);

/* JSON: {"name", "arguments": [{"name", "type"}], "results": [{"name", "type", "alias" (or null)}],
 *        "source": [{"op", "attributes": {}, "inputs": [], "location", "results": [types]}],
 *        "returns": [], "checks_data" (whether kc_instance_status can find a fault)}
 * "source" is the function before lowering, with defaults filled in. Its values are numbered: the arguments first,
 * then each op's results. A real attribute that is not finite is {"real": "inf" | "-inf" | "nan"}. */
KC_API kc_error* kc_function_describe(const kc_function* function, kc_bytes** json);

/* ---- Instances: a function's state. Bound arguments, workspace, and the report of the last call. ---- */

typedef struct kc_instance kc_instance;

typedef enum kc_sparse_format { KC_SPARSE_CSR = 0, KC_SPARSE_COO = 1 } kc_sparse_format;

/* Where a sparse matrix has entries. They may come in any order, and parallel ones count separately. Both index
 * tensors are contiguous vectors in the device's memory, and both are i32 or both i64. */
typedef struct kc_pattern {
  size_t size;
  kc_sparse_format format;
  int64_t rows;
  int64_t columns;
  DLTensor row_indices; /* CSR: rows + 1 offsets, from 0 to the number of entries. COO: each entry's row */
  DLTensor column_indices;
} kc_pattern;

/* In an array of these, the first one's `size` is the distance between them. */
typedef struct kc_value {
  size_t size;
  kc_value_kind kind;
  const char* name;   /* the parameter that it is for; NULL: the first that is neither bound, named nor taken */
  const char* origin; /* optional, such as a file's name; messages show it */
  /* Any strides. A scalar is a tensor of rank 0 in host memory, which is read before the call returns. */
  DLTensor tensor;
  /* Of a sparse argument. `tensor` then holds its values, as [entries] or [entries, heads], and is not read for a
   * matrix of i1. A sparse result is its values alone, in the order of its argument's entries. */
  const kc_pattern* pattern;
} kc_value;

typedef struct kc_instance_options {
  size_t size;
  /* Work is cut into tiles that fit. 0: as configured, else a third of the device's memory. */
  uint64_t workspace_limit;
  /* Unless this is set, launches that come up again on the same addresses are replayed as a CUDA graph. */
  int32_t no_replay;
} kc_instance_options;

KC_API kc_error* kc_instance_create(kc_function* function, const kc_instance_options* options /* or NULL */,
                                    kc_instance** instance);
KC_API void kc_instance_free(kc_instance* instance);

/* Gives a named argument for all later calls. The instance may keep what it derives from the data, which must stay
 * valid and unchanged until it is bound again or unbound. */
KC_API kc_error* kc_instance_bind(kc_instance* instance, const kc_value* argument);
KC_API kc_error* kc_instance_unbind(kc_instance* instance, const char* name);

/* Of the arguments given to the next four, only the types and shapes are read, and the values of those scalars
 * that the program takes sizes or offsets from. The shape of a sparse result is that of its values. */
KC_API kc_error* kc_instance_result_shape(kc_instance* instance, const kc_value* arguments, size_t argument_count,
                                          size_t result, int64_t shape[KC_MAX_RANK]);
/* What to lend as kc_call.workspace. On a GPU it doesn't depend on how much memory is free. */
KC_API kc_error* kc_instance_workspace_size(kc_instance* instance, const kc_value* arguments, size_t argument_count,
                                            size_t* bytes);
/* What a call would choose, with the cost model's predictions. A time is null where the device lacks the unit.
 * JSON:
 * {"workspace_bytes", "choices": [{"taken" (a label), "alternatives": [{"label", "seconds"}]}]} */
KC_API kc_error* kc_instance_preview(kc_instance* instance, const kc_value* arguments, size_t argument_count,
                                     kc_bytes** json);
/* Allocates the workspace for the largest shapes to come, and derives what it can from the bound arguments. That is
 * ordered on the stream, which must follow the instance's earlier calls, and is complete on return. After it, a
 * launch on shapes no larger does not compile, allocate device memory or wait. */
KC_API kc_error* kc_instance_prepare(kc_instance* instance, const kc_value* arguments, size_t argument_count,
                                     void* stream);

typedef struct kc_call {
  size_t size;
  const kc_value* arguments;
  size_t argument_count;
  /* A result with an alias must be the very tensor given for that argument. No other result may overlap anything.
   */
  const kc_value* results;
  size_t result_count;
  void* stream;
  void* workspace; /* optional: device memory, aligned to 256 bytes, to use in place of the instance's */
  size_t workspace_bytes;
  /* Optional. It is asked between steps, on the calling thread, and anything but 0 ends the call. The results are
   * then not to be used, but the instance may be. */
  int32_t (*should_stop)(void* user);
  void* should_stop_user;
} kc_call;

/* For a program that is compiled on demand: compiles the kernels that this call selects, and launches nothing. The
 * host has then said which kernels it needs, so kc_instance_prepare no longer compiles the others. */
KC_API kc_error* kc_instance_compile(kc_instance* instance, const kc_call* call);

/* Queues the function on the stream. Calls on one instance share its workspace, so they must not overlap in time.
 */
KC_API kc_error* kc_instance_launch(kc_instance* instance, const kc_call* call);

/* Waits for the last call's stream, and fails with KC_ERROR_INVALID_VALUE if a kernel met a bad index, length or
 * offset in the data. No kernel follows such a value, so memory is safe, but the results are not to be used. */
KC_API kc_error* kc_instance_status(kc_instance* instance);

/* What an instance remembers from call to call: for each operand under delayed scaling, its largest magnitudes in
 * the latest calls, newest first, with 0 for none. */
typedef struct kc_state {
  size_t size;
  const char* name;
  size_t length; /* in floats */
} kc_state;

/* It lives as long as the function, and is NULL past the end. */
KC_API const kc_state* kc_function_state(const kc_function* function, size_t index);
/* `values` is in host memory. The copy is ordered on the stream, and complete on return. */
KC_API kc_error* kc_instance_read_state(kc_instance* instance, const char* name, float* values, size_t length,
                                        void* stream);
KC_API kc_error* kc_instance_write_state(kc_instance* instance, const char* name, const float* values,
                                         size_t length, void* stream);

/* Waits for the last call's stream, and gives JSON: {"backend", "device", "architecture", "launches", "host_syncs",
 * "replays", "workspace_bytes", "steps": [{"op", "kernel", "location", "launches"}]}. The main step of an FP64 op
 * adds "fp64", and if it is emulated "products", "moduli", "fallback_fraction", "redone_fraction" and
 * "skipped_fraction". That of an op that can be scaled adds "scaling", and delayed scaling adds "clipped", the
 * number of values that were too large for its scale.
 * A step that the device's plugin lacks adds "backend", which is "cpu", and the reason as "handover". */
KC_API kc_error* kc_instance_report(kc_instance* instance, kc_bytes** json);

typedef struct kc_measure_options {
  size_t size;
  int32_t repeat; /* 0: ten times */
  int32_t tune;   /* if not 0, time every variant of each step, and keep the fastest in the cache */
  /* If not NULL, it runs before each call, when the device is idle, and may put back what the last overwrote. */
  void (*before_call)(void* user);
  void* before_call_user;
} kc_measure_options;

/* Makes the call many times, so a result that is written in place is updated many times.
 * Gives JSON: {"device", "simulated", "seconds", "steps": [{"op", "location", "shape", "count", "seconds"}]}. The
 * first "seconds" is the median of whole calls. A step's is from calls that wait after each launch: the median for
 * all "count" launches of that step and shape, over every iteration of the loops around it. A step with variants
 * adds "variant", "chosen_by" and "variants": [{"name", "reason", "seconds" (or null)}]. */
KC_API kc_error* kc_instance_measure(kc_instance* instance, const kc_call* call,
                                     const kc_measure_options* options /* or NULL */, kc_bytes** json);

/* The share of the current launch that has been done or queued, from 0 to 1. Any thread may ask at any time. */
KC_API double kc_instance_progress(const kc_instance* instance);

#ifdef __cplusplus
}
#endif

#endif /* KERNELC_KERNELC_H */
