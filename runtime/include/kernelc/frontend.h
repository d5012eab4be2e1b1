/* What a compiler front end asks of the runtime. It is private to kernelc's own libraries, which are built
 * together, and carries no promise of stability. plan/ holds the types behind each JSON text. */
#ifndef KERNELC_FRONTEND_H
#define KERNELC_FRONTEND_H

#include <kernelc/kernelc.h>

#ifdef __cplusplus
extern "C" {
#endif

KC_API kc_error* kc_frontend_error(kc_error_code code, const char* message);
KC_API kc_bytes* kc_frontend_bytes(const char* data, size_t length); /* NULL if memory has run out */

KC_API void kc_frontend_warn(const kc_context* context, const char* message);

/* Between these two, a fork on another thread waits. They nest. */
KC_API void kc_frontend_hold_off_forks(void);
KC_API void kc_frontend_allow_forks(void);

/* Limits the threads of each later launch in the process, unless its device was given a count. 0 lifts it. */
KC_API void kc_frontend_limit_threads(int32_t threads);

/* Gives a plan::Target. `device` is NULL, or a name from the device table, whose architecture an empty one stands
 * for. */
KC_API kc_error* kc_frontend_target(kc_context* context, const char* architecture, const char* device,
                                    kc_bytes** target_json);

/* Asks the architecture's plugin about a source op, given as a plan::Op. */
KC_API kc_error* kc_frontend_supports(kc_context* context, const char* architecture, const char* op_json);

typedef struct kc_frontend_blob {
  const char* name;
  const char* bytes;
  size_t length;
} kc_frontend_blob;

/* A plan::Compilation. What may be large travels beside its JSON: the source, and the blobs of all its plans. */
typedef struct kc_frontend_compilation {
  const char* json;
  const char* source;
  size_t source_length;
  const kc_frontend_blob* blobs;
  size_t blob_count;
  int32_t on_demand; /* as in kc_compile_options */
} kc_frontend_compilation;

/* Has each plan's plugin compile its ops. */
KC_API kc_error* kc_frontend_assemble(kc_context* context, const kc_frontend_compilation* compilation,
                                      kc_program** program);

/* What messages call the program. It lives as long as the program. */
KC_API const char* kc_frontend_label(const kc_program* program);

/* Gives a plan::Compilation: the program's source and options, and the stored plan of each target that kc_upgrade
 * is to compile again. `device` may be NULL. */
KC_API kc_error* kc_frontend_outdated(kc_context* context, const kc_program* program, const kc_device* device,
                                      kc_bytes** compilation_json);

/* As kc_frontend_assemble, but the program also has those of the original's other targets that are current. */
KC_API kc_error* kc_frontend_reassemble(kc_context* context, const kc_program* original,
                                        const kc_frontend_compilation* compilation, kc_program** program);

#ifdef __cplusplus
}
#endif

#endif /* KERNELC_FRONTEND_H */
