// The C API's functions and instances.
#include <algorithm>

#include "runtime/api/describe.hpp"
#include "runtime/api/handles.hpp"
#include "runtime/api/sized_struct.hpp"
#include "runtime/memory/layout.hpp"

namespace runtime = kernelc::runtime;
using runtime::guarded;
using runtime::guarded_call;
using runtime::read_sized;

namespace {

template <class Item>
const Item* item_at(const std::vector<Item>& items, size_t index) {
  return index < items.size() ? &items[index] : nullptr;
}

}  // namespace

kc_error* kc_function_load(kc_program* program, kc_device* device, const char* entry, kc_function** function) {
  return guarded(__func__, {program, device, function}, [&] {
    *function = new kc_function{std::make_shared<runtime::Function>(program->object, device->object, entry)};
  });
}

void kc_function_free(kc_function* function) { delete function; }

size_t kc_function_argument_count(const kc_function* function) { return function->object->arguments().size(); }
size_t kc_function_result_count(const kc_function* function) { return function->object->results().size(); }

const kc_parameter* kc_function_argument(const kc_function* function, size_t index) {
  return item_at(function->object->arguments(), index);
}

const kc_parameter* kc_function_result(const kc_function* function, size_t index) {
  return item_at(function->object->results(), index);
}

const kc_state* kc_function_state(const kc_function* function, size_t index) {
  return item_at(function->object->states(), index);
}

kc_error* kc_function_describe(const kc_function* function, kc_bytes** json) {
  return guarded(__func__, {function, json},
                 [&] { *json = new kc_bytes{runtime::describe(function->object->body())}; });
}

kc_error* kc_instance_create(kc_function* function, const kc_instance_options* options, kc_instance** instance) {
  return guarded_call(__func__, {function, instance}, [&] {
    const kc_instance_options given = read_sized(options, "kc_instance_options");
    *instance = new kc_instance{std::make_unique<runtime::Instance>(function->object, given)};
  });
}

void kc_instance_free(kc_instance* instance) { delete instance; }

kc_error* kc_instance_bind(kc_instance* instance, const kc_value* argument) {
  return guarded_call(__func__, {instance, argument},
                      [&] { instance->object->bind(read_sized(argument, "kc_value")); });
}

kc_error* kc_instance_unbind(kc_instance* instance, const char* name) {
  return guarded_call(__func__, {instance, name}, [&] { instance->object->unbind(name); });
}

kc_error* kc_instance_result_shape(kc_instance* instance, const kc_value* arguments, size_t argument_count,
                                   size_t result, int64_t shape[KC_MAX_RANK]) {
  return guarded_call(__func__, {instance, shape}, [&] {
    const kc_operand operand = instance->object->result_shape({arguments, argument_count}, result);
    std::ranges::copy(runtime::shape_of(operand), shape);
  });
}

kc_error* kc_instance_workspace_size(kc_instance* instance, const kc_value* arguments, size_t argument_count,
                                     size_t* bytes) {
  return guarded_call(__func__, {instance, bytes},
                      [&] { *bytes = instance->object->workspace_size({arguments, argument_count}); });
}

kc_error* kc_instance_preview(kc_instance* instance, const kc_value* arguments, size_t argument_count,
                              kc_bytes** json) {
  return guarded_call(__func__, {instance, json}, [&] {
    *json = new kc_bytes{describe(instance->object->schedule_for_shapes({arguments, argument_count}))};
  });
}

kc_error* kc_instance_prepare(kc_instance* instance, const kc_value* arguments, size_t argument_count,
                              void* stream) {
  return guarded_call(__func__, {instance},
                      [&] { instance->object->prepare({arguments, argument_count}, stream); });
}

kc_error* kc_instance_compile(kc_instance* instance, const kc_call* call) {
  return guarded_call(__func__, {instance, call}, [&] { instance->object->compile(read_sized(call, "kc_call")); });
}

kc_error* kc_instance_launch(kc_instance* instance, const kc_call* call) {
  return guarded_call(__func__, {instance, call}, [&] { instance->object->launch(read_sized(call, "kc_call")); });
}

kc_error* kc_instance_status(kc_instance* instance) {
  return guarded_call(__func__, {instance}, [&] { instance->object->require_no_fault(); });
}

kc_error* kc_instance_read_state(kc_instance* instance, const char* name, float* values, size_t length,
                                 void* stream) {
  return guarded_call(__func__, {instance, name, values},
                      [&] { instance->object->states().read(name, {values, length}, stream); });
}

kc_error* kc_instance_write_state(kc_instance* instance, const char* name, const float* values, size_t length,
                                  void* stream) {
  return guarded_call(__func__, {instance, name, values},
                      [&] { instance->object->states().write(name, {values, length}, stream); });
}

kc_error* kc_instance_report(kc_instance* instance, kc_bytes** json) {
  return guarded_call(__func__, {instance, json}, [&] {
    *json = new kc_bytes{describe(instance->object->function(), instance->object->report())};
  });
}

kc_error* kc_instance_measure(kc_instance* instance, const kc_call* call, const kc_measure_options* options,
                              kc_bytes** json) {
  return guarded_call(__func__, {instance, call, json}, [&] {
    constexpr int kUsualRepeat = 10;
    kc_measure_options asked = read_sized(options, "kc_measure_options");
    if (asked.repeat <= 0) asked.repeat = kUsualRepeat;
    const auto measured = measure(*instance->object, read_sized(call, "kc_call"), asked);
    *json = new kc_bytes{describe(instance->object->function(), measured)};
  });
}

double kc_instance_progress(const kc_instance* instance) { return instance->object->progress(); }
