/* Compiles a product in process and runs it on the best device, from C. */
#include <kernelc/compiler.h>
#include <stdio.h>
#include <stdlib.h>

static const char kSource[] =
    "!m = tensor<?x?xf64>\n"
    "func.func @main(%a: !m, %b: !m) -> !m {\n"
    "  %c = kc.gemm %a, %b {accuracy = \"exact\"} : (!m, !m) -> !m\n"
    "  return %c : !m\n"
    "}\n";

static void check(kc_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "error: %s\n", kc_error_message(error));
  kc_error_free(error);
  exit(EXIT_FAILURE);
}

/* Copies a row-major matrix to the device. The value borrows `shape`. */
static kc_value upload(kc_device* device, const double* entries, int64_t shape[2]) {
  const size_t bytes = sizeof(double) * shape[0] * shape[1];
  kc_value value = {
      .size = sizeof value,
      .tensor = {.device = kc_device_location(device), .ndim = 2, .dtype = {kDLFloat, 64, 1}, .shape = shape}};
  check(kc_device_allocate(device, bytes, &value.tensor.data));
  check(kc_device_upload(device, value.tensor.data, entries, bytes, NULL));
  return value;
}

int main(void) {
  kc_context* context = NULL;
  kc_device* device = NULL;
  check(kc_context_create(NULL, &context));
  check(kc_device_open(context, NULL, &device));

  const char* architecture = kc_device_architecture(device);
  const kc_compile_options options = {.size = sizeof options,
                                      .source = kSource,
                                      .source_length = sizeof kSource - 1,
                                      .source_name = "embed.ir",
                                      .architectures = &architecture,
                                      .architecture_count = 1};
  kc_program* program = NULL;
  kc_function* function = NULL;
  kc_instance* instance = NULL;
  check(kc_compile(context, &options, &program));
  check(kc_function_load(program, device, NULL, &function));
  check(kc_instance_create(function, NULL, &instance));

  /* A plain FP64 loop loses the 1, and gives 0. */
  const double row[] = {1e300, 1, -1e300};
  const double ones[] = {1, 1, 1};
  double sum = 0;
  int64_t shapes[3][2] = {{1, 3}, {3, 1}, {1, 1}};
  const kc_value values[] = {upload(device, row, shapes[0]), upload(device, ones, shapes[1]),
                             upload(device, &sum, shapes[2])};
  const kc_call call = {
      .size = sizeof call, .arguments = values, .argument_count = 2, .results = values + 2, .result_count = 1};
  check(kc_instance_launch(instance, &call));
  check(kc_device_download(device, &sum, values[2].tensor.data, sizeof sum, NULL));
  printf("1e300 + 1 - 1e300 = %g on %s\n", sum, kc_device_name(device));

  for (int i = 0; i < 3; ++i) kc_device_release(device, values[i].tensor.data);
  kc_instance_free(instance);
  kc_function_free(function);
  kc_program_free(program);
  kc_device_free(device);
  kc_context_free(context);
  return EXIT_SUCCESS;
}
