/* Preloaded, it hides every NVRTC but those in a folder of Python packages. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <dlfcn.h>
#include <string.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
void* dlopen(const char* file, int mode) {
  const int is_hidden = file != NULL && strstr(file, "libnvrtc.so") != NULL && strstr(file, "packages/") == NULL;
  return ((__typeof__(&dlopen))dlsym(RTLD_NEXT, "dlopen"))(is_hidden ? "/absent/libnvrtc.so" : file, mode);
}
