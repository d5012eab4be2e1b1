/* The CPU plugin, with faults. Its first FAILED_LAUNCHES launches do their work and then give LAUNCH_STATUS.
 * It refuses blocks of over MOST_MIB, and prints the size of each that is asked for. */
#include <dlfcn.h>
#include <kernelc/plugin.h>
#include <stdio.h>
#include <stdlib.h>

static const kc_plugin* real;

static long setting(const char* name) {
  const char* text = getenv(name);
  return text != NULL ? strtol(text, NULL, 10) : 0;
}

static kc_plugin_status fail(kc_plugin_status status, kc_message* why) {
  *why = (kc_message){"this failure was injected"};
  return status;
}

static kc_plugin_status allocate(kc_plugin_device* device, size_t bytes, void** memory, kc_message* why) {
  const size_t most = (size_t)setting("MOST_MIB") << 20;
  if (most == 0) return real->allocate(device, bytes, memory, why);
  fprintf(stderr, "asked for %zu\n", bytes);
  return bytes > most ? fail(KC_PLUGIN_OUT_OF_MEMORY, why) : real->allocate(device, bytes, memory, why);
}

static kc_plugin_status launch(kc_plugin_module* module, const kc_launch* given, kc_launch_record* record,
                               kc_message* why) {
  static long launches = 0;
  const kc_plugin_status status = real->launch(module, given, record, why);
  return launches++ < setting("FAILED_LAUNCHES") ? fail((kc_plugin_status)setting("LAUNCH_STATUS"), why) : status;
}

const kc_plugin* kc_plugin_entry(void) {
  static kc_plugin table;
  real = ((const kc_plugin* (*)(void))dlsym(dlopen(CPU_PLUGIN, RTLD_NOW), "kc_plugin_entry"))();
  table = *real;
  table.allocate = allocate;
  table.launch = launch;
  return &table;
}
