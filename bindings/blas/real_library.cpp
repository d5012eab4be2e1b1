#include "bindings/blas/real_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <string>
#include <vector>

namespace kernelc::blas {
namespace {

const void* library_at(const void* address) {
  Dl_info found{};
  dladdr(address, &found);
  return found.dli_fbase;
}

// The loader is locked while it lists them, so none can be opened meanwhile.
std::vector<std::string> loaded_libraries() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* list) {
        if (library->dlpi_name[0] != '\0')
          static_cast<std::vector<std::string>*>(list)->emplace_back(library->dlpi_name);
        return 0;
      },
      &paths);
  return paths;
}

}  // namespace

void* find_real(const char* name) {
  if (void* next = dlsym(RTLD_NEXT, name)) return next;
  for (const std::string& path : loaded_libraries()) {
    void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) continue;
    void* found = dlsym(library, name);
    // The handle is kept, so that the function stays.
    if (found != nullptr && library_at(found) != library_at(reinterpret_cast<void*>(&loaded_libraries)))
      return found;
    dlclose(library);
  }
  return nullptr;
}

}  // namespace kernelc::blas
