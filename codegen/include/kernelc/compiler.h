/* The API of libkernelc_compiler.so: from IR to a program. It needs no device. */
#ifndef KERNELC_COMPILER_H
#define KERNELC_COMPILER_H

#include <kernelc/kernelc.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What the cost model needs to know of an argument of a call. */
typedef struct kc_sample_argument {
  const int64_t* shape; /* of a sparse matrix: rows, columns, entries and perhaps heads */
  size_t rank;
  int64_t integer; /* the value of an integer scalar */
  int32_t bound;   /* whether the host will bind it */
} kc_sample_argument;

/* Settles one function's scaling = "auto" by trials, which the caller runs on samples and judges. */
typedef struct kc_calibration {
  size_t size;
  const char* entry;                   /* NULL: the only public function */
  const kc_sample_argument* arguments; /* in the function's order */
  size_t argument_count;
  double tolerance;
  /* Sets the error of a program for "cpu", which it only borrows. The first has "none" for each "auto".
   * Anything but 0 in return ends the compiling. */
  int32_t (*measure)(void* user, kc_program* trial, double* error);
  void (*explain)(void* user, const char* text); /* is told what was chosen and why; may be NULL */
  void* user;
} kc_calibration;

typedef struct kc_compile_options {
  size_t size;
  const char* source; /* MLIR text */
  size_t source_length;
  const char* source_name; /* for messages; a bundle keeps only its last component */
  const char* const* architectures;
  size_t architecture_count;
  const char* device; /* the device table's entry for the cost model to use; NULL: the device that runs it */
  /* Defaults for ops that don't name the attribute; NULL: as configured. */
  const char* fp64;
  const char* accuracy;
  const char* scaling;
  const char* fusion;                /* "off" gives each op a kernel of its own; NULL: "on" */
  const kc_calibration* calibration; /* may be NULL; with one, a NULL `scaling` is "auto" */
  /* If not 0, GPU kernels are compiled by the first call that selects them, or by kc_instance_prepare, and not
   * here. Such a program can't be saved. */
  int32_t on_demand;
  /* From 8 to 64, the default contract of products, in place of `accuracy`. If neither is given, the configured
   * contract holds. */
  int64_t bits;
} kc_compile_options;

KC_API kc_error* kc_compile(kc_context* context, const kc_compile_options* options, kc_program** program);

/* Compiles an outdated bundle again, from the source and options that it holds. A target is outdated if the bundle
 * has an older format, or if its plugin calls kernels through another interface. `*upgraded` is NULL if none is.
 * With a device, only the target that it takes is compiled, a warning says so, and the result is only for loading
 * functions on that device. With NULL, the result has every target, and can be saved in place of the bundle. */
KC_API kc_error* kc_upgrade(kc_context* context, const kc_program* program, const kc_device* device,
                            kc_program** upgraded);

/* The program as it was written, verified and otherwise untouched: no call is inlined, and no default is filled in.
 * JSON: {FUNCTION: block}, where
 *   block = {"arguments": [value], "ops": [op], "yields": [id]}, value = {"id", "type"}, and
 *   op = {"op", "attributes": {}, "inputs": [id], "results": [value], "regions": [block], "location"}.
 * An attribute is a boolean, an integer, a string, a list, {"real": as C's strtod reads it}, or for a dense
 * constant
 * {"bytes": in hexadecimal}, which holds one element if all are alike. */
KC_API kc_error* kc_parse(const char* source, size_t source_length, const char* source_name, kc_bytes** json);

/* The IR after the passes, for each architecture in turn. */
KC_API kc_error* kc_compile_to_ir(kc_context* context, const kc_compile_options* options, kc_bytes** text);

/* A call that is to be predicted, and not run. */
typedef struct kc_explain_request {
  size_t size;
  const char* entry; /* NULL: the only public function */
  const kc_sample_argument* arguments;
  size_t argument_count;
  double ideal_alpha; /* low-precision products for each FP64 one, in the row that charges for nothing else */
  /* NULL, or for each argument NULL or its values, in row-major order. From those of a product's f64 or
   * complex<f64> operands, its fallback is predicted. */
  const void* const* values;
} kc_explain_request;

/* What the cost model predicts of each op, as JSON, on the first architecture. With `device` set, the options may
 * name none, for that device's. */
KC_API kc_error* kc_explain(kc_context* context, const kc_compile_options* options,
                            const kc_explain_request* request, kc_bytes** json);

/* An op of the kc dialect that a front end is about to write. All is spelled as in the IR. */
typedef struct kc_inference {
  size_t size;
  const char* op;              /* such as "kc.reduce" */
  const char* const* operands; /* their types */
  size_t operand_count;
  const char* attributes; /* with their braces; may be NULL */
  /* The results' types, with * for a shape that is left to the op: "tensor<*xf32>". */
  const char* const* results;
  size_t result_count;
} kc_inference;

/* Verifies the op, and gives its results' types, one to a line, with every size that the operands' types decide. */
KC_API kc_error* kc_infer_types(const kc_inference* inference, kc_bytes** types);

#ifdef __cplusplus
}
#endif

#endif /* KERNELC_COMPILER_H */
