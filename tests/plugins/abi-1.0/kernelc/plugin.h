/* The plugin ABI as of version 1.0, without its comments. It never changes: plugins that were built against it must
 * keep working. */
#ifndef KERNELC_PLUGIN_H
#define KERNELC_PLUGIN_H
#include <stddef.h>
#include <stdint.h>
#ifdef __cplusplus
extern "C" {
#endif
#define KC_PLUGIN_ABI_MAJOR 1
#define KC_PLUGIN_ABI_MINOR 0
#define KC_PLUGIN_MAX_RANK 8
typedef enum kc_plugin_status {
  KC_PLUGIN_OK = 0,
  KC_PLUGIN_UNSUPPORTED = 1,
  KC_PLUGIN_UNAVAILABLE = 2,
  KC_PLUGIN_OUT_OF_MEMORY = 3,
  KC_PLUGIN_FAILED = 4
} kc_plugin_status;
typedef struct kc_message {
  char text[2048];
} kc_message;
typedef enum kc_plugin_log_level {
  KC_PLUGIN_LOG_DEBUG = 0,
  KC_PLUGIN_LOG_INFO = 1,
  KC_PLUGIN_LOG_WARNING = 2
} kc_plugin_log_level;
typedef void (*kc_bytes_sink)(void* user, const void* bytes, size_t length);
typedef struct kc_host {
  size_t size;
  void* self;
  void (*log)(void* self, kc_plugin_log_level level, const char* message);
  int (*cache_get)(void* self, const void* key, size_t key_length, kc_bytes_sink sink, void* user);
  void (*cache_put)(void* self, const void* key, size_t key_length, const void* value, size_t value_length);
} kc_host;
typedef enum kc_element {
  KC_ELEMENT_NONE = 0,
  KC_ELEMENT_F64 = 1,
  KC_ELEMENT_F32 = 2,
  KC_ELEMENT_F16 = 3,
  KC_ELEMENT_BF16 = 4,
  KC_ELEMENT_F8E4M3FN = 5,
  KC_ELEMENT_F8E5M2 = 6,
  KC_ELEMENT_F8E8M0FNU = 7,
  KC_ELEMENT_I64 = 8,
  KC_ELEMENT_I32 = 9,
  KC_ELEMENT_I1 = 10
} kc_element;
typedef enum kc_operand_kind {
  KC_OPERAND_TENSOR = 0,
  KC_OPERAND_OPAQUE = 1,
  KC_OPERAND_SCALAR = 2,
  KC_OPERAND_SPARSE = 3
} kc_operand_kind;
typedef struct kc_operand_type {
  size_t size;
  kc_operand_kind kind;
  kc_element element;
  int32_t rank;
} kc_operand_type;
typedef enum kc_attribute_kind {
  KC_ATTRIBUTE_INTEGER = 0,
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
typedef struct kc_unit {
  size_t size;
  const char* name;
  const char* rate;
  double efficiency;
  int32_t exact_bits;
} kc_unit;
typedef struct kc_target_traits {
  size_t size;
  const kc_unit* const* units;
  size_t unit_count;
} kc_target_traits;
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
  void (*emit)(void* user, const kc_file* file);
  void* user;
} kc_compile_request;
typedef struct kc_device_info {
  size_t size;
  int32_t ordinal;
  const char* name;
  const char* const* architectures;
  size_t architecture_count;
  int32_t dlpack_device_type;
  uint64_t memory_bytes;
} kc_device_info;
typedef void (*kc_device_visitor)(void* user, const kc_device_info* device);
typedef struct kc_device_request {
  size_t size;
  const kc_host* host;
  const char* simulator;
  int32_t ordinal;
  int32_t threads;
} kc_device_request;
typedef struct kc_plugin_device kc_plugin_device;
typedef struct kc_plugin_module kc_plugin_module;
typedef struct kc_plugin_recording kc_plugin_recording;
typedef enum kc_copy_direction { KC_COPY_TO_DEVICE = 0, KC_COPY_TO_HOST = 1 } kc_copy_direction;
typedef struct kc_load_request {
  size_t size;
  const char* architecture;
  const kc_op* const* ops;
  size_t op_count;
  const kc_file* const* files;
  size_t file_count;
} kc_load_request;
typedef struct kc_operand {
  size_t size;
  kc_operand_kind kind;
  kc_element element;
  int32_t rank;
  int64_t shape[KC_PLUGIN_MAX_RANK];
  int64_t strides[KC_PLUGIN_MAX_RANK];
  void* data;
  const void* rows;
  int32_t compressed;
} kc_operand;
typedef enum kc_counter {
  KC_COUNTER_PRODUCTS = 0,
  KC_COUNTER_MODULI = 1,
  KC_COUNTER_ENTRIES = 2,
  KC_COUNTER_REJECTED = 3,
  KC_COUNTER_BAD_INDEX = 4,
  KC_COUNTER_BAD_OFFSET = 5,
  KC_COUNTER_CLIPPED = 6,
  KC_COUNTER_COUNT = 8
} kc_counter;
typedef struct kc_launch {
  size_t size;
  size_t op;
  const kc_operand* const* inputs;
  size_t input_count;
  const kc_operand* const* outputs;
  size_t output_count;
  const int64_t* parameters;
  size_t parameter_count;
  void* scratch;
  uint64_t* counters;
  void* stream;
  void (*progress)(void* user, double done);
  void* progress_user;
  int32_t variant;
  kc_plugin_recording* recording;
} kc_launch;
typedef struct kc_variant {
  size_t size;
  int32_t id;
  const char* name;
  const char* reason;
} kc_variant;
typedef void (*kc_variant_visitor)(void* user, const kc_variant* variant);
typedef struct kc_launch_record {
  size_t size;
  const char* kernel;
  int32_t launches;
} kc_launch_record;
typedef struct kc_plugin {
  size_t size;
  uint32_t abi_major;
  uint32_t abi_minor;
  kc_plugin_status (*describe_target)(const char* architecture, const kc_target_traits** traits, kc_message* why);
  kc_plugin_status (*supports)(const char* architecture, const kc_op* op, kc_message* why);
  kc_plugin_status (*compile)(const kc_compile_request* request, kc_message* why);
  kc_plugin_status (*list_devices)(const kc_device_request* request, kc_device_visitor visit, void* user,
                                   kc_message* why);
  kc_plugin_status (*open_device)(const kc_device_request* request, kc_plugin_device** device, kc_message* why);
  void (*close_device)(kc_plugin_device* device);
  kc_plugin_status (*available_memory)(kc_plugin_device* device, uint64_t* bytes, kc_message* why);
  kc_plugin_status (*allocate)(kc_plugin_device* device, size_t bytes, void** memory, kc_message* why);
  void (*release)(kc_plugin_device* device, void* memory);
  kc_plugin_status (*copy)(kc_plugin_device* device, void* to, const void* from, size_t bytes,
                           kc_copy_direction direction, void* stream, kc_message* why);
  kc_plugin_status (*zero)(kc_plugin_device* device, void* memory, size_t bytes, void* stream, kc_message* why);
  kc_plugin_status (*synchronize)(kc_plugin_device* device, void* stream, kc_message* why);
  kc_plugin_status (*load)(kc_plugin_device* device, const kc_load_request* request, kc_plugin_module** module,
                           kc_message* why);
  void (*unload)(kc_plugin_module* module);
  kc_plugin_status (*opaque_size)(kc_plugin_module* module, size_t op, size_t output, const kc_operand* operand,
                                  size_t* bytes, kc_message* why);
  kc_plugin_status (*scratch_size)(kc_plugin_module* module, const kc_launch* launch, size_t* bytes,
                                   kc_message* why);
  kc_plugin_status (*launch)(kc_plugin_module* module, const kc_launch* launch, kc_launch_record* record,
                             kc_message* why);
  kc_plugin_status (*list_variants)(kc_plugin_module* module, const kc_launch* launch, kc_variant_visitor visit,
                                    void* user, kc_message* why);
  kc_plugin_status (*create_recording)(kc_plugin_device* device, kc_plugin_recording** recording, kc_message* why);
  kc_plugin_status (*replay)(kc_plugin_recording* recording, void* stream, kc_message* why);
  void (*free_recording)(kc_plugin_recording* recording);
  kc_plugin_status (*is_captured)(kc_plugin_device* device, void* stream, int32_t* captured, kc_message* why);
} kc_plugin;
__attribute__((visibility("default"))) const kc_plugin* kc_plugin_entry(void);
#ifdef __cplusplus
}
#endif
#endif
