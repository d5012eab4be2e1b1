/* The CPU plugin under the example plugin's architecture. It declares the opset that TOY_CHANGE gives, accepts
 * every source op without reading it, and appends each op that it is sent to sent.txt. */
#include <dlfcn.h>
#include <kernelc/plugin.h>
#include <stdio.h>
#include <stdlib.h>

enum { kDLCPU = 1 };

static const char* const kArchitecture = "toy1";
static const kc_plugin* real;

static void record_types(FILE* file, const kc_operand_type* const* types, size_t count) {
  for (size_t i = 0; i < count; ++i) fprintf(file, " %s", kc_find_element(types[i]->element)->name);
}

static void record(const kc_op* const* ops, size_t count) {
  FILE* file = fopen("sent.txt", "a");
  if (file == NULL) return;
  for (size_t index = 0; index < count; ++index) {
    const kc_op* op = ops[index];
    fprintf(file, "%s", op->name);
    for (size_t i = 0; i < op->attribute_count; ++i) {
      const kc_attribute* attribute = op->attributes[i];
      fprintf(file, " %s %s", attribute->name, attribute->kind == KC_ATTRIBUTE_TEXT ? attribute->text : "");
    }
    record_types(file, op->inputs, op->input_count);
    record_types(file, op->outputs, op->output_count);
    fprintf(file, "\n");
  }
  fclose(file);
}

static kc_plugin_status describe_target(const char* architecture, const kc_target_traits** traits,
                                        kc_message* why) {
  (void)architecture;
  return real->describe_target("cpu", traits, why);
}

static kc_plugin_status supports(const char* architecture, const kc_op* op, kc_message* why) {
  (void)architecture, (void)why;
  record(&op, 1);
  return KC_PLUGIN_OK;
}

static kc_plugin_status compile(const kc_compile_request* request, kc_message* why) {
  (void)why;
  record(request->ops, request->op_count);
  return KC_PLUGIN_OK;
}

static kc_plugin_status list_devices(const kc_device_request* request, kc_device_visitor visit, void* user,
                                     kc_message* why) {
  (void)request, (void)why;
  const kc_device_info device = {sizeof device, 0, "Recorder", &kArchitecture, 1, kDLCPU, UINT64_C(1) << 32};
  visit(user, &device);
  return KC_PLUGIN_OK;
}

static kc_plugin_status load(kc_plugin_device* device, const kc_load_request* request, kc_plugin_module** module,
                             kc_message* why) {
  record(request->ops, request->op_count);
  kc_load_request for_cpu = *request;
  for_cpu.architecture = "cpu";
  return real->load(device, &for_cpu, module, why);
}

const kc_plugin* kc_plugin_entry(void) {
  static kc_plugin table;
  const kc_plugin* (*entry)(void) = dlsym(dlopen(CPU_PLUGIN, RTLD_NOW), "kc_plugin_entry");
  real = entry();
  table = *real;
  table.describe_target = describe_target;
  table.supports = supports;
  table.compile = compile;
  table.list_devices = list_devices;
  table.load = load;
  const char* opset = getenv("TOY_CHANGE");
  table.opset = opset != NULL ? (uint32_t)strtoul(opset, NULL, 10) : 0;
  return &table;
}
