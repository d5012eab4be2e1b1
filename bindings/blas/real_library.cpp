#include "bindings/blas/real_library.hpp"

#include <dlfcn.h>
#include <kernelc/frontend.h>
#include <link.h>

#include <array>
#include <bit>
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

// In that library and those that it needs.
void* find_in(const char* path, const char* name) {
  void* library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return nullptr;
  void* found = dlsym(library, name);
  // The handle is kept, so that the function stays.
  if (found != nullptr && library_at(found) != library_at(reinterpret_cast<void*>(&loaded_libraries))) return found;
  dlclose(library);
  return nullptr;
}

void* find_beside(const void* address, const char* name) {
  Dl_info holder{};
  return dladdr(address, &holder) != 0 ? find_in(holder.dli_fname, name) : nullptr;
}

void* find_private(const void* caller, const char* name) {
  if (void* found = find_beside(caller, name)) return found;
  for (const std::string& path : loaded_libraries()) {
    if (void* found = find_in(path.c_str(), name)) return found;
  }
  return nullptr;
}

// Both kinds of library have the same names. So this asks for a dot product whose length is 1 as a 32-bit integer,
// and negative, which means empty, as a 64-bit one.
bool is_ilp64(const void* function) {
  static_assert(std::endian::native == std::endian::little);
  const int64_t length = 1 - (int64_t{1} << 32);
  const int64_t step = 1;
  const double one = 1;
  using Fortran = double(const int64_t*, const double*, const int64_t*, const double*, const int64_t*);
  using Cblas = double(int64_t, const double*, int64_t, const double*, int64_t);
  if (void* dot = find_beside(function, "ddot_"))
    return reinterpret_cast<Fortran*>(dot)(&length, &one, &step, &one, &step) == 0;
  void* dot = find_beside(function, "cblas_ddot");
  return dot != nullptr && reinterpret_cast<Cblas*>(dot)(length, &one, step, &one, step) == 0;
}

struct CallSite {
  const RealSymbol* symbol = nullptr;
  const void* caller = nullptr;
  RealFunction function;
};

}  // namespace

RealFunction RealSymbol::for_caller(const void* caller) {
  if (void* global = global_) return {global, global_is_ilp64_};
  constexpr size_t kRememberedSites = 64;
  thread_local std::array<CallSite, kRememberedSites> sites;
  thread_local size_t lookups = 0;
  for (const CallSite& site : sites) {
    if (site.symbol == this && site.caller == caller) return site.function;
  }
  kc_frontend_hold_off_forks();
  void* const global = dlsym(RTLD_NEXT, name_);
  RealFunction found{global != nullptr ? global : find_private(caller, name_)};
  found.is_ilp64 = found.address != nullptr && is_ilp64(found.address);
  kc_frontend_allow_forks();
  if (global != nullptr) {
    global_is_ilp64_ = found.is_ilp64;
    global_ = global;
  }
  sites[lookups++ % sites.size()] = {this, caller, found};
  return found;
}

}  // namespace kernelc::blas
