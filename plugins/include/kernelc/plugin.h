/* The plugin ABI: all that a backend needs. A plugin is a shared library that exports kc_plugin_entry.
 *
 * Versions. A host loads a plugin whose major version equals its own. A minor version only appends: fields at the
 * end of a struct, values to an enum, ops and attributes. A struct that can grow starts with its size in bytes, and
 * a reader touches no field beyond it. Lists of such structs are lists of pointers. A host sends a plugin nothing
 * newer than its `opset`, and a plugin refuses whatever it does not read.
 *
 * Lifetimes. A pointer passed to a function is borrowed until the function returns, unless its comment says more.
 * Threads. Every function may be called from several threads at once, on the same device and module too.
 * Forks. The host lets none happen during a call that describes, compiles, lists, opens or loads.
 * Errors. A function that fails fills `why` and returns its status. It never aborts, prints or throws. */
#ifndef KERNELC_PLUGIN_H
#define KERNELC_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KC_PLUGIN_ABI_MAJOR 1
#define KC_PLUGIN_ABI_MINOR 1
#define KC_PLUGIN_MAX_RANK 8

typedef enum kc_plugin_status {
  KC_PLUGIN_OK = 0,
  KC_PLUGIN_UNSUPPORTED = 1, /* an op, a type, an architecture or a compiled file that this plugin can't take */
  KC_PLUGIN_UNAVAILABLE = 2, /* no driver, device or compiler on this machine */
  KC_PLUGIN_OUT_OF_MEMORY = 3,
  KC_PLUGIN_FAILED = 4
} kc_plugin_status;

/* The cause of a failure, as NUL-terminated UTF-8. */
typedef struct kc_message {
  char text[2048];
} kc_message;

/* ---- What the host lends ---- */

typedef enum kc_plugin_log_level {
  KC_PLUGIN_LOG_DEBUG = 0,
  KC_PLUGIN_LOG_INFO = 1,
  KC_PLUGIN_LOG_WARNING = 2
} kc_plugin_log_level;

typedef void (*kc_bytes_sink)(void* user, const void* bytes, size_t length);

typedef struct kc_host {
  size_t size;
  void* self; /* the first argument of each function below */
  void (*log)(void* self, kc_plugin_log_level level, const char* message);
  /* A key is any bytes that decide the value: source, options, target, compiler version. On a hit, cache_get calls
   * `sink` once and returns 1. Every failure of the cache is a miss. */
  int (*cache_get)(void* self, const void* key, size_t key_length, kc_bytes_sink sink, void* user);
  void (*cache_put)(void* self, const void* key, size_t key_length, const void* value, size_t value_length);
  /* Since 1.1. The most threads that a launch should use now, on a device opened with 0 threads; 0 for no limit. */
  int32_t (*thread_limit)(void* self);
  /* Since 1.1. Between these two, a fork on another thread waits, unless this one is in `log`. They nest. */
  void (*hold_off_forks)(void* self);
  void (*allow_forks)(void* self);
} kc_host;

/* ---- Ops: what is known at compile time. docs/reference/plan-ops.md lists them. ---- */

typedef enum kc_element {
  KC_ELEMENT_NONE = 0, /* of an opaque operand */
  KC_ELEMENT_F64 = 1,
  KC_ELEMENT_F32 = 2,
  KC_ELEMENT_F16 = 3,
  KC_ELEMENT_BF16 = 4,
  KC_ELEMENT_F8E4M3FN = 5,
  KC_ELEMENT_F8E5M2 = 6,
  KC_ELEMENT_F8E8M0FNU = 7,
  KC_ELEMENT_I64 = 8,
  KC_ELEMENT_I32 = 9,
  KC_ELEMENT_I1 = 10, /* one byte, 0 or 1 */
  KC_ELEMENT_I8 = 11,
  KC_ELEMENT_I16 = 12,
  KC_ELEMENT_UI8 = 13,
  /* The real part, and then the imaginary one. A complex tensor is aligned only to a part. */
  KC_ELEMENT_COMPLEX_F64 = 14,
  KC_ELEMENT_COMPLEX_F32 = 15,
  KC_ELEMENT_MAX_ENUM = 0x7fffffff /* not a type: it lets the enum hold the values of later versions */
} kc_element;

typedef enum kc_element_class {
  KC_CLASS_NONE = 0,
  KC_CLASS_FLOAT = 1,
  KC_CLASS_INTEGER = 2,
  KC_CLASS_PREDICATE = 3,
  KC_CLASS_COMPLEX = 4
} kc_element_class;

typedef struct kc_element_info {
  kc_element element;
  const char* name; /* as the IR spells it */
  int32_t bits;     /* that one element takes in memory */
  kc_element_class element_class;
  int32_t is_signed;
  int32_t dlpack_code;
  uint32_t since; /* the minor version that introduced it */
} kc_element_info;

/* The table of element types: the fields of a kc_element_info for each, in the enum's order. */
/* clang-format off */
#define KC_ELEMENTS(X)                                                         \
  X(KC_ELEMENT_NONE,        "none",           8, KC_CLASS_NONE,      0,  3, 0) \
  X(KC_ELEMENT_F64,         "f64",           64, KC_CLASS_FLOAT,     1,  2, 0) \
  X(KC_ELEMENT_F32,         "f32",           32, KC_CLASS_FLOAT,     1,  2, 0) \
  X(KC_ELEMENT_F16,         "f16",           16, KC_CLASS_FLOAT,     1,  2, 0) \
  X(KC_ELEMENT_BF16,        "bf16",          16, KC_CLASS_FLOAT,     1,  4, 0) \
  X(KC_ELEMENT_F8E4M3FN,    "f8E4M3FN",       8, KC_CLASS_FLOAT,     1, 10, 0) \
  X(KC_ELEMENT_F8E5M2,      "f8E5M2",         8, KC_CLASS_FLOAT,     1, 12, 0) \
  X(KC_ELEMENT_F8E8M0FNU,   "f8E8M0FNU",      8, KC_CLASS_FLOAT,     0, 14, 0) \
  X(KC_ELEMENT_I64,         "i64",           64, KC_CLASS_INTEGER,   1,  0, 0) \
  X(KC_ELEMENT_I32,         "i32",           32, KC_CLASS_INTEGER,   1,  0, 0) \
  X(KC_ELEMENT_I1,          "i1",             8, KC_CLASS_PREDICATE, 0,  6, 0) \
  X(KC_ELEMENT_I8,          "i8",             8, KC_CLASS_INTEGER,   1,  0, 1) \
  X(KC_ELEMENT_I16,         "i16",           16, KC_CLASS_INTEGER,   1,  0, 1) \
  X(KC_ELEMENT_UI8,         "ui8",            8, KC_CLASS_INTEGER,   0,  1, 1) \
  X(KC_ELEMENT_COMPLEX_F64, "complex<f64>", 128, KC_CLASS_COMPLEX,   1,  5, 1) \
  X(KC_ELEMENT_COMPLEX_F32, "complex<f32>",  64, KC_CLASS_COMPLEX,   1,  5, 1)
/* clang-format on */
#define KC_ELEMENT_ROW(...) {__VA_ARGS__},

#ifndef __cplusplus /* C++ has <kernelc/elements.hpp>. */
/* NULL for a type that is newer than this header. */
static inline const kc_element_info* kc_find_element(kc_element element) {
  static const kc_element_info table[] = {KC_ELEMENTS(KC_ELEMENT_ROW)};
  return (size_t)element < sizeof table / sizeof *table ? &table[element] : NULL;
}
#endif

typedef enum kc_operand_kind {
  KC_OPERAND_TENSOR = 0,
  KC_OPERAND_OPAQUE = 1, /* an intermediate whose layout is the plugin's own; its shape says what it describes */
  KC_OPERAND_SCALAR = 2, /* one element, in host memory */
  KC_OPERAND_SPARSE = 3  /* where a sparse matrix has entries; its shape is [rows, columns, entries] */
} kc_operand_kind;

typedef struct kc_operand_type {
  size_t size;
  kc_operand_kind kind;
  kc_element element;
  int32_t rank;
} kc_operand_type;

typedef enum kc_attribute_kind {
  KC_ATTRIBUTE_INTEGER = 0, /* booleans too, as 0 or 1 */
  KC_ATTRIBUTE_REAL = 1,
  KC_ATTRIBUTE_TEXT = 2,
  KC_ATTRIBUTE_INTEGERS = 3
} kc_attribute_kind;

typedef struct kc_attribute {
  size_t size;
  const char* name;
  kc_attribute_kind kind;
  int64_t integer;
  double real;
  const char* text;
  const int64_t* integers;
  size_t integer_count;
} kc_attribute;

typedef struct kc_op {
  size_t size;
  const char* name;
  const kc_attribute* const* attributes;
  size_t attribute_count;
  const kc_operand_type* const* inputs;
  size_t input_count;
  const kc_operand_type* const* outputs;
  size_t output_count;
} kc_op;

/* ---- Targets and compiling. None of this needs a device. ---- */

/* One way in which the plugin multiplies matrices on an architecture. */
typedef struct kc_unit {
  size_t size;
  const char* name;   /* docs/guide/plugins.md lists the names */
  const char* rate;   /* the device table's rate that bounds it: "fp64", "int8", "fp8", "f16" or "scalar" */
  double efficiency;  /* the share of that rate that the cost model should expect */
  int32_t exact_bits; /* sums of integer products are exact up to 2^exact_bits in magnitude */
} kc_unit;

typedef struct kc_target_traits {
  size_t size;
  const kc_unit* const* units;
  size_t unit_count;
  /* Since 1.1, and may be NULL. Names the way in which the plugin calls the files that it compiles. A bundle that
   * was compiled under another name is outdated, and is compiled again. */
  const char* kernel_interface;
} kc_target_traits;

/* A product of compiling, which the host stores in bundles. `kernelc compile --emit` prints those whose names end
 * in .cu or .ptx. A name holds only letters, digits, '.', '_' and '-'. */
typedef struct kc_file {
  size_t size;
  const char* name;
  const void* bytes;
  size_t length;
} kc_file;

typedef struct kc_compile_request {
  size_t size;
  const kc_host* host;
  const char* architecture;
  const kc_op* const* ops;
  size_t op_count;
  void (*emit)(void* user, const kc_file* file); /* the same request must give the same files, in the same order */
  void* user;
} kc_compile_request;

/* ---- Devices ---- */

typedef struct kc_device_info {
  size_t size;
  int32_t ordinal;
  const char* name;
  /* The architectures whose code it runs, best first. The first is its own. */
  const char* const* architectures;
  size_t architecture_count;
  int32_t dlpack_device_type; /* of the memory that its kernels read */
  uint64_t memory_bytes;
} kc_device_info;

typedef void (*kc_device_visitor)(void* user, const kc_device_info* device);

typedef struct kc_device_request {
  size_t size;
  const kc_host* host;   /* outlives the device */
  const char* simulator; /* NULL, or the path of a library to open in place of the driver */
  int32_t ordinal;       /* open_device only */
  int32_t threads;       /* host threads to compute with; 0 leaves it to the plugin */
} kc_device_request;

typedef struct kc_plugin_device kc_plugin_device;
typedef struct kc_plugin_module kc_plugin_module;
/* A sequence of launches that can be queued again and again at little cost, as a CUDA graph can. */
typedef struct kc_plugin_recording kc_plugin_recording;

typedef enum kc_copy_direction { KC_COPY_TO_DEVICE = 0, KC_COPY_TO_HOST = 1 } kc_copy_direction;

/* ---- Running ---- */

typedef struct kc_load_request {
  size_t size;
  const char* architecture;
  const kc_op* const* ops; /* as given to compile; a launch names an op by its place here */
  size_t op_count;
  const kc_file* const* files;
  size_t file_count;
  /* Since 1.1, and only for a plugin with compile_on_demand. If not NULL, `compile` was not called and there are no
   * files: the module compiles each kernel when it is first needed. The host outlives the module. */
  const kc_host* on_demand_host;
} kc_load_request;

typedef struct kc_operand {
  size_t size;
  kc_operand_kind kind;
  kc_element element;
  int32_t rank;
  int64_t shape[KC_PLUGIN_MAX_RANK];
  int64_t strides[KC_PLUGIN_MAX_RANK]; /* in elements, of any sign; an input's may be 0 */
  void* data; /* element (0, 0, ...). A tensor is aligned to its element, an opaque operand to 256 bytes */
  /* A sparse operand's indices are contiguous, and unchecked. `element` is their type, I32 or I64, which is known
   * only at run time. `data` holds each entry's column. */
  const void* rows;   /* if compressed, where each row's entries start, and the last row's end; else their rows */
  int32_t compressed; /* CSR, not COO */
} kc_operand;

/* What a source op tells the report. The counters are in device memory, and are 0 when a call begins. */
typedef enum kc_counter {
  KC_COUNTER_PRODUCTS = 0, /* the most low-precision products that any tile took, the guard's included */
  KC_COUNTER_MODULI = 1,   /* the most moduli that any tile took */
  KC_COUNTER_ENTRIES = 2,  /* entries that the guard looked at */
  KC_COUNTER_REJECTED = 3, /* entries that it sent to the fallback */
  /* For these two, UINT64_MAX less the lowest place of a bad value, so that a maximum finds it; 0 for none. */
  KC_COUNTER_BAD_INDEX = 4,  /* an index or a length that is out of range */
  KC_COUNTER_BAD_OFFSET = 5, /* an offset that is out of range, or lower than the one before it */
  KC_COUNTER_CLIPPED = 6,    /* values that were too large for a delayed scale */
  KC_COUNTER_REDONE = 7,     /* since 1.1: entries whose work the fallback did, the rest of their tiles included */
  KC_COUNTER_SKIPPED = 8,    /* since 1.1: rejected entries that went straight to the fallback, after a sample */
  KC_COUNTER_COUNT = 9
} kc_counter;

typedef struct kc_launch {
  size_t size;
  size_t op;
  const kc_operand* const* inputs;
  size_t input_count;
  const kc_operand* const* outputs;
  size_t output_count;
  const int64_t* parameters; /* integers that are known only at run time */
  size_t parameter_count;
  void* scratch;      /* scratch_size's bytes, aligned to 256; theirs for this launch only */
  uint64_t* counters; /* KC_COUNTER_COUNT of them; NULL for an op that counts nothing */
  void* stream;
  /* A launch that computes before it returns may report its progress, from 0 to 1, from any thread. */
  void (*progress)(void* user, double done);
  void* progress_user;
  int32_t variant;                /* an id that list_variants gave for these shapes; 0 if it gave none */
  kc_plugin_recording* recording; /* if not NULL, the launch is added to it, and is not queued */
} kc_launch;

/* One of several ways to run a launch, such as a tile size. All give the same results, and need the same memory. */
typedef struct kc_variant {
  size_t size;
  int32_t id;
  const char* name;   /* such as "128x256". A tuned choice is stored by name */
  const char* reason; /* what the plugin's heuristic makes of it for these shapes, for a person to read */
} kc_variant;

typedef void (*kc_variant_visitor)(void* user, const kc_variant* variant);

typedef struct kc_launch_record {
  size_t size;
  const char* kernel; /* the main kernel's name; lives as long as the module */
  int32_t launches;   /* kernels started */
} kc_launch_record;

/* Something that a plugin looks for at run time, such as a driver or a compiler. */
typedef struct kc_dependency {
  size_t size;
  const char* name;
  const char* path;    /* NULL if it was not found */
  const char* version; /* NULL if it is not known */
  const char* problem; /* why it can't be used, or NULL */
} kc_dependency;

typedef void (*kc_dependency_visitor)(void* user, const kc_dependency* dependency);

typedef struct kc_plugin {
  size_t size;
  uint32_t abi_major;
  uint32_t abi_minor;

  /* `*traits` lives as long as the library. */
  kc_plugin_status (*describe_target)(const char* architecture, const kc_target_traits** traits, kc_message* why);
  /* Asked of each op of the source program, before lowering. The CPU plugin runs one that is UNSUPPORTED. Every
   * plugin has the plan's op `copy`, which is not asked about. */
  kc_plugin_status (*supports)(const char* architecture, const kc_op* op, kc_message* why);
  kc_plugin_status (*compile)(const kc_compile_request* request, kc_message* why);

  /* Visits the devices that this plugin serves. */
  kc_plugin_status (*list_devices)(const kc_device_request* request, kc_device_visitor visit, void* user,
                                   kc_message* why);
  kc_plugin_status (*open_device)(const kc_device_request* request, kc_plugin_device** device, kc_message* why);
  void (*close_device)(kc_plugin_device* device);

  /* The memory that could be allocated now. */
  kc_plugin_status (*available_memory)(kc_plugin_device* device, uint64_t* bytes, kc_message* why);
  /* `bytes` is never 0. The result is aligned to 256 bytes. */
  kc_plugin_status (*allocate)(kc_plugin_device* device, size_t bytes, void** memory, kc_message* why);
  /* Waits for work that may still use the memory. */
  void (*release)(kc_plugin_device* device, void* memory);
  /* Ordered on the stream, and complete on return. */
  kc_plugin_status (*copy)(kc_plugin_device* device, void* to, const void* from, size_t bytes,
                           kc_copy_direction direction, void* stream, kc_message* why);
  /* Ordered on the stream; does not wait. */
  kc_plugin_status (*zero)(kc_plugin_device* device, void* memory, size_t bytes, void* stream, kc_message* why);
  kc_plugin_status (*synchronize)(kc_plugin_device* device, void* stream, kc_message* why);

  /* Ops and files may come from a bundle, so they are checked here. The device outlives the module. */
  kc_plugin_status (*load)(kc_plugin_device* device, const kc_load_request* request, kc_plugin_module** module,
                           kc_message* why);
  void (*unload)(kc_plugin_module* module);
  /* The bytes behind an op's opaque output, given its shape. A smaller shape never needs more. */
  kc_plugin_status (*opaque_size)(kc_plugin_module* module, size_t op, size_t output, const kc_operand* operand,
                                  size_t* bytes, kc_message* why);
  /* The launch has shapes only: no strides and no data. Smaller shapes never need more. */
  kc_plugin_status (*scratch_size)(kc_plugin_module* module, const kc_launch* launch, size_t* bytes,
                                   kc_message* why);
  /* Queues the op on the stream. It does not allocate or wait, nor compile except on demand. Operands may be empty,
   * but not every tensor among the outputs. */
  kc_plugin_status (*launch)(kc_plugin_module* module, const kc_launch* launch, kc_launch_record* record,
                             kc_message* why);
  /* May be NULL. Given a launch with shapes only, visits its variants, starting with the one expected to be
   * fastest. */
  kc_plugin_status (*list_variants)(kc_plugin_module* module, const kc_launch* launch, kc_variant_visitor visit,
                                    void* user, kc_message* why);

  /* These four may all be NULL. One thread at a time uses a recording, and adds nothing once it is replayed. */
  kc_plugin_status (*create_recording)(kc_plugin_device* device, kc_plugin_recording** recording, kc_message* why);
  kc_plugin_status (*replay)(kc_plugin_recording* recording, void* stream, kc_message* why);
  /* Replays that are queued still run. */
  void (*free_recording)(kc_plugin_recording* recording);
  /* Whether the host is itself recording what is queued on the stream, so that nothing can be waited for. */
  kc_plugin_status (*is_captured)(kc_plugin_device* device, void* stream, int32_t* captured, kc_message* why);

  /* Since 1.1, and may be NULL. Visits each dependency, found or not, for `kernelc doctor`. */
  kc_plugin_status (*list_dependencies)(kc_dependency_visitor visit, void* user, kc_message* why);

  /* Since 1.1. The minor version whose ops, attributes, enum values, opcodes and element types the plugin was
   * written for. Write the number, not KC_PLUGIN_ABI_MINOR: compiling with a newer header teaches a plugin nothing.
   */
  uint32_t opset;

  /* Since 1.1, and may be NULL. Compiles the kernels that these launches would start, and starts none; all of the
   * module's if `launches` is NULL. A launch that still lacks a kernel compiles it, and holds off forks meanwhile.
   */
  kc_plugin_status (*compile_on_demand)(kc_plugin_module* module, const kc_launch* const* launches, size_t count,
                                        kc_message* why);
} kc_plugin;

/* A table of version 1.0 has opset 0. */
static inline uint32_t kc_plugin_opset(const kc_plugin* table) {
  if (table->size <= offsetof(kc_plugin, opset)) return 0;
  return table->opset < table->abi_minor ? table->opset : table->abi_minor;
}

/* The one exported symbol. The table lives as long as the library, which the host never unloads. */
__attribute__((visibility("default"))) const kc_plugin* kc_plugin_entry(void);

#ifdef __cplusplus
}
#endif

#endif /* KERNELC_PLUGIN_H */
