/* A whole plugin, for an imagined pair of accelerators that multiply f64 matrices and do nothing else. The CPU
 * plugin runs every other op. Their memory comes from the C library, but kernelc treats it as a device's, and
 * reaches it only through `copy`. docs/guide/plugins.md walks through this file. */
#include <kernelc/plugin.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kDeviceCount = 2, kAlignment = 256, kDLExtDev = 12, kOpset = 1 };

static const char* const kArchitecture = "toy1";
static const uint64_t kMemoryBytes = UINT64_C(4) << 30;

static kc_plugin_status fail(kc_plugin_status status, const char* cause, kc_message* why) {
  snprintf(why->text, sizeof why->text, "%s", cause);
  return status;
}

static const kc_attribute* attribute_of(const kc_op* op, const char* name, kc_attribute_kind kind) {
  for (size_t i = 0; i < op->attribute_count; ++i) {
    if (strcmp(op->attributes[i]->name, name) == 0 && op->attributes[i]->kind == kind) return op->attributes[i];
  }
  return NULL;
}

static int has_text(const kc_op* op, const char* name, const char* text) {
  const kc_attribute* found = attribute_of(op, name, KC_ATTRIBUTE_TEXT);
  return found != NULL && strcmp(found->text, text) == 0;
}

/* The list of names ends with NULL. */
static int has_only(const kc_op* op, const char* const* names) {
  size_t known = 0;
  for (; *names != NULL; ++names) {
    for (size_t i = 0; i < op->attribute_count; ++i) known += strcmp(op->attributes[i]->name, *names) == 0;
  }
  return known == op->attribute_count;
}

/* ---- What the compiler asks ---- */

static kc_plugin_status describe_target(const char* architecture, const kc_target_traits** traits,
                                        kc_message* why) {
  static const kc_unit kFp64 = {sizeof kFp64, "fp64", "fp64", 0.01, 53};
  static const kc_unit* const kUnits[] = {&kFp64};
  static const kc_target_traits kTraits = {.size = sizeof kTraits, .units = kUnits, .unit_count = 1};
  if (strcmp(architecture, kArchitecture) != 0) return fail(KC_PLUGIN_UNSUPPORTED, "there is only toy1", why);
  *traits = &kTraits;
  return KC_PLUGIN_OK;
}

/* With only the unit "fp64", a kc.gemm that is taken here becomes the plan's op `gemm`. */
static kc_plugin_status supports(const char* architecture, const kc_op* op, kc_message* why) {
  (void)architecture;
  if (strcmp(op->name, "kc.gemm") != 0 || op->input_count < 2 || op->input_count > 3 ||
      op->inputs[0]->element != KC_ELEMENT_F64)
    return fail(KC_PLUGIN_UNSUPPORTED, "it only multiplies f64 matrices", why);
  static const char* const kKnown[] = {"alpha",    "beta", "trans_a", "trans_b", "fp64",
                                       "accuracy", "bits", "scaling", NULL};
  if (!has_only(op, kKnown)) return fail(KC_PLUGIN_UNSUPPORTED, "it doesn't know one of the attributes", why);
  const int is_native = has_text(op, "fp64", "auto") || has_text(op, "fp64", "native");
  if (!is_native || !has_text(op, "accuracy", "standard"))
    return fail(KC_PLUGIN_UNSUPPORTED, "it has only native FP64, under the standard contract", why);
  return KC_PLUGIN_OK;
}

/* The kernels are built in, so there is no file to emit. */
static kc_plugin_status compile(const kc_compile_request* request, kc_message* why) {
  (void)request, (void)why;
  return KC_PLUGIN_OK;
}

/* ---- Devices. All work is complete on return, so streams mean nothing here. ---- */

struct kc_plugin_device {
  int32_t ordinal;
};

static kc_plugin_status list_devices(const kc_device_request* request, kc_device_visitor visit, void* user,
                                     kc_message* why) {
  (void)request, (void)why;
  static const char* const kNames[kDeviceCount] = {"Toy 0", "Toy 1"};
  for (int32_t ordinal = 0; ordinal < kDeviceCount; ++ordinal) {
    const kc_device_info device = {sizeof device, ordinal,     kNames[ordinal], &kArchitecture, 1,
                                   kDLExtDev,     kMemoryBytes};
    visit(user, &device);
  }
  return KC_PLUGIN_OK;
}

static kc_plugin_status open_device(const kc_device_request* request, kc_plugin_device** device, kc_message* why) {
  *device = malloc(sizeof **device);
  if (*device == NULL) return fail(KC_PLUGIN_OUT_OF_MEMORY, "out of host memory", why);
  (*device)->ordinal = request->ordinal;
  return KC_PLUGIN_OK;
}

static void close_device(kc_plugin_device* device) { free(device); }

static kc_plugin_status available_memory(kc_plugin_device* device, uint64_t* bytes, kc_message* why) {
  (void)device, (void)why;
  *bytes = kMemoryBytes;
  return KC_PLUGIN_OK;
}

static kc_plugin_status allocate(kc_plugin_device* device, size_t bytes, void** memory, kc_message* why) {
  (void)device;
  *memory =
      bytes <= kMemoryBytes ? aligned_alloc(kAlignment, (bytes + kAlignment - 1) / kAlignment * kAlignment) : NULL;
  return *memory != NULL ? KC_PLUGIN_OK : fail(KC_PLUGIN_OUT_OF_MEMORY, "the device's memory is full", why);
}

static void release(kc_plugin_device* device, void* memory) {
  (void)device;
  free(memory);
}

static kc_plugin_status copy(kc_plugin_device* device, void* to, const void* from, size_t bytes,
                             kc_copy_direction direction, void* stream, kc_message* why) {
  (void)device, (void)direction, (void)stream, (void)why;
  memcpy(to, from, bytes);
  return KC_PLUGIN_OK;
}

static kc_plugin_status zero(kc_plugin_device* device, void* memory, size_t bytes, void* stream, kc_message* why) {
  (void)device, (void)stream, (void)why;
  memset(memory, 0, bytes);
  return KC_PLUGIN_OK;
}

static kc_plugin_status synchronize(kc_plugin_device* device, void* stream, kc_message* why) {
  (void)device, (void)stream, (void)why;
  return KC_PLUGIN_OK;
}

/* ---- Kernels. Operands have any strides. ---- */

typedef struct Kernel {
  const char* name;
  void (*run)(const struct Kernel* kernel, const kc_launch* launch);
  double alpha;
  double beta;
  int64_t element_bytes;
} Kernel;

static double* entry(const kc_operand* x, int64_t batch, int64_t row, int64_t column) {
  return (double*)x->data + batch * x->strides[0] + row * x->strides[1] + column * x->strides[2];
}

/* a is [batch, m, k] and b is [batch, n, k]. A third input, c, may be the output's own memory. */
static void run_gemm(const Kernel* kernel, const kc_launch* launch) {
  const kc_operand* a = launch->inputs[0];
  const kc_operand* b = launch->inputs[1];
  const kc_operand* out = launch->outputs[0];
  for (int64_t batch = 0; batch < out->shape[0]; ++batch) {
    for (int64_t i = 0; i < out->shape[1]; ++i) {
      for (int64_t j = 0; j < out->shape[2]; ++j) {
        double sum = 0;
        for (int64_t t = 0; t < a->shape[2]; ++t) sum += *entry(a, batch, i, t) * *entry(b, batch, j, t);
        const double kept = launch->input_count == 3 ? kernel->beta * *entry(launch->inputs[2], batch, i, j) : 0;
        *entry(out, batch, i, j) = kernel->alpha * sum + kept;
      }
    }
  }
}

/* Every plugin has this op, for any rank and every element type of its opset. */
static void run_copy(const Kernel* kernel, const kc_launch* launch) {
  const kc_operand* from = launch->inputs[0];
  const kc_operand* to = launch->outputs[0];
  const int64_t width = kernel->element_bytes;
  int64_t count = 1;
  for (int32_t axis = 0; axis < to->rank; ++axis) count *= to->shape[axis];
  for (int64_t place = 0; place < count; ++place) {
    int64_t source = 0;
    int64_t target = 0;
    int64_t rest = place;
    for (int32_t axis = to->rank - 1; axis >= 0; rest /= to->shape[axis--]) {
      source += rest % to->shape[axis] * from->strides[axis];
      target += rest % to->shape[axis] * to->strides[axis];
    }
    memmove((char*)to->data + target * width, (const char*)from->data + source * width, width);
  }
}

/* ---- Readers. Each gives NULL, or why it refuses the op. What a reader doesn't read could change the op's
 * meaning, so it is refused: an attribute, an operand or an element type. ---- */

static int is_tensor(const kc_operand_type* type, kc_element element, int32_t rank) {
  return type->kind == KC_OPERAND_TENSOR && type->element == element && type->rank == rank;
}

static const char* read_copy(const kc_op* op, Kernel* kernel) {
  if (op->attribute_count != 0) return "copy has no attributes";
  if (op->input_count != 1 || op->output_count != 1) return "copy has one input and one output";
  const kc_operand_type* from = op->inputs[0];
  const kc_element_info* element = kc_find_element(from->element);
  if (element == NULL || element->since > kOpset) return "copy is given an unknown element type";
  if (from->kind != KC_OPERAND_TENSOR || !is_tensor(op->outputs[0], from->element, from->rank))
    return "copy takes two tensors of one type";
  *kernel = (Kernel){.name = "toy_copy", .run = run_copy, .element_bytes = element->bits / 8};
  return NULL;
}

static const char* read_gemm(const kc_op* op, Kernel* kernel) {
  const kc_attribute* alpha = attribute_of(op, "alpha", KC_ATTRIBUTE_REAL);
  const kc_attribute* beta = attribute_of(op, "beta", KC_ATTRIBUTE_REAL);
  if (alpha == NULL || beta == NULL || op->attribute_count != 2)
    return "gemm has the attributes alpha and beta, and no other";
  if (op->input_count < 2 || op->input_count > 3 || op->output_count != 1)
    return "gemm has two or three inputs and one output";
  for (size_t i = 0; i <= op->input_count; ++i) {
    if (!is_tensor(i < op->input_count ? op->inputs[i] : op->outputs[0], KC_ELEMENT_F64, 3))
      return "gemm takes f64 tensors of rank 3";
  }
  *kernel = (Kernel){.name = "toy_gemm", .run = run_gemm, .alpha = alpha->real, .beta = beta->real};
  return NULL;
}

static const char* read_op(const kc_op* op, Kernel* kernel) {
  if (strcmp(op->name, "copy") == 0) return read_copy(op, kernel);
  if (strcmp(op->name, "gemm") == 0) return read_gemm(op, kernel);
  return "the plan has an op that is neither gemm nor copy";
}

/* ---- Modules: a kernel for each of a plan's ops ---- */

struct kc_plugin_module {
  size_t count;
  Kernel kernels[];
};

static kc_plugin_status load(kc_plugin_device* device, const kc_load_request* request, kc_plugin_module** module,
                             kc_message* why) {
  (void)device;
  kc_plugin_module* made = malloc(sizeof *made + request->op_count * sizeof(Kernel));
  if (made == NULL) return fail(KC_PLUGIN_OUT_OF_MEMORY, "out of host memory", why);
  for (made->count = 0; made->count < request->op_count; ++made->count) {
    const char* refusal = read_op(request->ops[made->count], &made->kernels[made->count]);
    if (refusal != NULL) {
      free(made);
      return fail(KC_PLUGIN_UNSUPPORTED, refusal, why);
    }
  }
  *module = made;
  return KC_PLUGIN_OK;
}

static void unload(kc_plugin_module* module) { free(module); }

static kc_plugin_status opaque_size(kc_plugin_module* module, size_t op, size_t output, const kc_operand* operand,
                                    size_t* bytes, kc_message* why) {
  (void)module, (void)op, (void)output, (void)operand;
  *bytes = 0;
  return fail(KC_PLUGIN_UNSUPPORTED, "none of its ops has an opaque output", why);
}

static kc_plugin_status scratch_size(kc_plugin_module* module, const kc_launch* launch, size_t* bytes,
                                     kc_message* why) {
  (void)module, (void)launch, (void)why;
  *bytes = 0;
  return KC_PLUGIN_OK;
}

static kc_plugin_status launch(kc_plugin_module* module, const kc_launch* request, kc_launch_record* record,
                               kc_message* why) {
  (void)why;
  const Kernel* kernel = &module->kernels[request->op];
  kernel->run(kernel, request);
  record->kernel = kernel->name;
  record->launches = 1;
  return KC_PLUGIN_OK;
}

const kc_plugin* kc_plugin_entry(void) {
  static const kc_plugin kTable = {
      .size = sizeof kTable,
      .abi_major = KC_PLUGIN_ABI_MAJOR,
      .abi_minor = KC_PLUGIN_ABI_MINOR,
      .describe_target = describe_target,
      .supports = supports,
      .compile = compile,
      .list_devices = list_devices,
      .open_device = open_device,
      .close_device = close_device,
      .available_memory = available_memory,
      .allocate = allocate,
      .release = release,
      .copy = copy,
      .zero = zero,
      .synchronize = synchronize,
      .load = load,
      .unload = unload,
      .opaque_size = opaque_size,
      .scratch_size = scratch_size,
      .launch = launch,
      .opset = kOpset,
  };
  return &kTable;
}
