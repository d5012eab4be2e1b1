/* Runs a bundle of examples/gemm.ir on the program's own arrays. It links the runtime alone, and needs no compiler.
 *
 *     kernelc compile gemm.ir --arch cpu && example-bundle gemm.kcb */
#include <kernelc/kernelc.h>
#include <stdio.h>
#include <stdlib.h>

static void check(kc_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "error: %s\n", kc_error_message(error));
  kc_error_free(error);
  exit(EXIT_FAILURE);
}

static kc_program* open_bundle(kc_context* context, const char* path) {
  FILE* file = fopen(path, "rb");
  const long length = file != NULL && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
  char* bytes = length >= 0 && fseek(file, 0, SEEK_SET) == 0 ? malloc(length + 1) : NULL;
  if (bytes == NULL || fread(bytes, 1, length, file) != (size_t)length) {
    perror(path);
    exit(EXIT_FAILURE);
  }
  fclose(file);
  kc_program* program = NULL;
  check(kc_program_load(context, bytes, length, path, &program));
  free(bytes);
  return program;
}

/* A row-major matrix in host memory. The value borrows both arrays. */
static kc_value matrix(double* entries, int64_t shape[2]) {
  const DLTensor tensor = {
      .data = entries, .device = {kDLCPU, 0}, .ndim = 2, .dtype = {kDLFloat, 64, 1}, .shape = shape};
  return (kc_value){.size = sizeof(kc_value), .tensor = tensor};
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s FILE.kcb\n", argv[0]);
    return 2;
  }
  kc_context* context = NULL;
  kc_device* device = NULL;
  kc_function* function = NULL;
  kc_instance* instance = NULL;
  const kc_device_options on_cpu = {.size = sizeof on_cpu, .backend = "cpu"};
  check(kc_context_create(NULL, &context));
  check(kc_device_open(context, &on_cpu, &device));
  kc_program* program = open_bundle(context, argv[1]);
  check(kc_function_load(program, device, NULL, &function));
  check(kc_instance_create(function, NULL, &instance));

  double a[] = {1, 2, 3, 4};
  double b[] = {5, 6, 7, 8};
  double c[4];
  int64_t shape[] = {2, 2};
  const kc_value arguments[] = {matrix(a, shape), matrix(b, shape)};
  const kc_value result = matrix(c, shape);
  const kc_call call = {
      .size = sizeof call, .arguments = arguments, .argument_count = 2, .results = &result, .result_count = 1};
  check(kc_instance_launch(instance, &call));
  printf("%g %g\n%g %g\n", c[0], c[1], c[2], c[3]);

  kc_instance_free(instance);
  kc_function_free(function);
  kc_program_free(program);
  kc_device_free(device);
  kc_context_free(context);
  return EXIT_SUCCESS;
}
