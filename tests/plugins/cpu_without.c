/* The CPU plugin, but for the source op that the variable CPU_WITHOUT names. */
#include <dlfcn.h>
#include <kernelc/plugin.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const kc_plugin* whole;

static kc_plugin_status supports(const char* architecture, const kc_op* op, kc_message* why) {
  const char* lacked = getenv("CPU_WITHOUT");
  if (lacked == NULL || strcmp(op->name, lacked) != 0) return whole->supports(architecture, op, why);
  snprintf(why->text, sizeof(why->text), "it lacks %s", lacked);
  return KC_PLUGIN_UNSUPPORTED;
}

const kc_plugin* kc_plugin_entry(void) {
  static kc_plugin table;
  const kc_plugin* (*entry)(void) = NULL;
  void* library = dlopen(CPU_PLUGIN, RTLD_NOW | RTLD_LOCAL);
  if (library == NULL) return NULL;
  *(void**)&entry = dlsym(library, "kc_plugin_entry");
  whole = entry();
  table = *whole;
  table.supports = supports;
  return &table;
}
