/* The example plugin, with the one change that the variable TOY_CHANGE names. */
#define kc_plugin_entry unaltered_entry
#include "examples/plugin/toy.c"
#undef kc_plugin_entry

#include <signal.h>

enum { kDLCPU = 1, kMostOperands = 4 };

static int is_changed(const char* change) {
  const char* named = getenv("TOY_CHANGE");
  return named != NULL && strcmp(named, change) == 0;
}

/* A sealed address is one that the processor refuses, so that kernelc can't reach the memory by mistake. */
static void* toggle_seal(const void* address) {
  return is_changed("sealed") && address != NULL ? (void*)((uintptr_t)address ^ UINT64_C(1) << 55) : (void*)address;
}

static kc_plugin_status sealing_allocate(kc_plugin_device* device, size_t bytes, void** memory, kc_message* why) {
  const kc_plugin_status status = allocate(device, bytes, memory, why);
  *memory = toggle_seal(*memory);
  return status;
}

static void sealing_release(kc_plugin_device* device, void* memory) { release(device, toggle_seal(memory)); }

static kc_plugin_status sealing_copy(kc_plugin_device* device, void* to, const void* from, size_t bytes,
                                     kc_copy_direction direction, void* stream, kc_message* why) {
  const int is_upload = direction == KC_COPY_TO_DEVICE;
  return copy(device, is_upload ? toggle_seal(to) : to, is_upload ? from : toggle_seal(from), bytes, direction,
              stream, why);
}

static kc_plugin_status sealing_zero(kc_plugin_device* device, void* memory, size_t bytes, void* stream,
                                     kc_message* why) {
  return zero(device, toggle_seal(memory), bytes, stream, why);
}

static kc_plugin_status altered_launch(kc_plugin_module* module, const kc_launch* request, kc_launch_record* record,
                                       kc_message* why) {
  kc_operand operands[kMostOperands] = {0};
  const kc_operand* pointers[kMostOperands];
  const size_t inputs = request->input_count;
  for (size_t i = 0; i <= inputs; ++i) {
    operands[i] = i < inputs ? *request->inputs[i] : *request->outputs[0];
    operands[i].data = toggle_seal(operands[i].data);
    pointers[i] = &operands[i];
  }
  kc_launch unsealed = *request;
  unsealed.inputs = pointers;
  unsealed.outputs = pointers + inputs;
  const kc_plugin_status status = launch(module, &unsealed, record, why);
  if (module->kernels[request->op].run != run_gemm) return status;

  const kc_operand* out = &operands[inputs];
  if (is_changed("wrong_result")) *entry(out, 0, 0, 0) += 1e-9;
  if (is_changed("overrun")) *entry(out, 0, out->shape[1] - 1, out->shape[2]) = 0;
  if (is_changed("writes_input") && operands[0].shape[2] > 0) *entry(&operands[0], 0, 0, 0) = 0;
  if (is_changed("crash")) raise(SIGKILL);
  return status;
}

static kc_plugin_status list_host_device(const kc_device_request* request, kc_device_visitor visit, void* user,
                                         kc_message* why) {
  (void)request, (void)why;
  const kc_device_info device = {sizeof device, 0, "Toy on the host", &kArchitecture, 1, kDLCPU, kMemoryBytes};
  visit(user, &device);
  return KC_PLUGIN_OK;
}

static int is_known_attribute(const kc_attribute* attribute) {
  return strcmp(attribute->name, "alpha") == 0 || strcmp(attribute->name, "beta") == 0;
}

/* Reports success for an attribute or an element type that it doesn't know. */
static kc_plugin_status careless_load(kc_plugin_device* device, const kc_load_request* request,
                                      kc_plugin_module** module, kc_message* why) {
  const kc_plugin_status status = load(device, request, module, why);
  for (size_t index = 0; index < request->op_count && status != KC_PLUGIN_OK; ++index) {
    const kc_op* op = request->ops[index];
    int is_overlooked = is_changed("ignores_types") && kc_find_element(op->inputs[0]->element) == NULL;
    for (size_t i = 0; i < op->attribute_count; ++i)
      is_overlooked |= is_changed("ignores_attributes") && !is_known_attribute(op->attributes[i]);
    if (is_overlooked) return load(device, &(kc_load_request){.size = sizeof *request}, module, why);
  }
  return status;
}

const kc_plugin* kc_plugin_entry(void) {
  static kc_plugin table;
  if (table.size != 0) return &table;
  table = *unaltered_entry();
  table.allocate = sealing_allocate;
  table.release = sealing_release;
  table.copy = sealing_copy;
  table.zero = sealing_zero;
  table.load = careless_load;
  table.launch = altered_launch;
  if (is_changed("host_memory")) table.list_devices = list_host_device;
  if (is_changed("wrong_major")) ++table.abi_major;
  return &table;
}
