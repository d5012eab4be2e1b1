/* The API of libkernelc_compiler.so: from IR to a program. It needs no device. */
#ifndef KERNELC_COMPILER_H
#define KERNELC_COMPILER_H

#include <kernelc/kernelc.h>

#ifdef __cplusplus
extern "C" {
#endif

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
  const char* fusion; /* "off" gives each op a kernel of its own; NULL: "on" */
} kc_compile_options;

KC_API kc_error* kc_compile(kc_context* context, const kc_compile_options* options, kc_program** program);

/* The IR after the passes, for each architecture in turn. */
KC_API kc_error* kc_compile_to_ir(kc_context* context, const kc_compile_options* options, kc_bytes** text);

#ifdef __cplusplus
}
#endif

#endif /* KERNELC_COMPILER_H */
