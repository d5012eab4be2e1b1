#include "bindings/blas/real_library.hpp"

#include <dlfcn.h>
#include <kernelc/frontend.h>
#include <link.h>

#include <algorithm>
#include <cstdio>
#include <span>
#include <string>
#include <vector>

namespace kernelc::blas {
namespace {

// A fork must not copy the loader's locks while they are held.
struct NoForks {
  NoForks() { kc_frontend_hold_off_forks(); }
  NoForks(const NoForks&) = delete;
  ~NoForks() { kc_frontend_allow_forks(); }
};

struct Library {
  std::string path;  // empty for the program itself
  uintptr_t begin = UINTPTR_MAX;
  uintptr_t end = 0;

  bool holds(const void* address) const {
    return reinterpret_cast<uintptr_t>(address) >= begin && reinterpret_cast<uintptr_t>(address) < end;
  }
};

std::vector<Library> loaded_libraries() {
  const NoForks no_forks;
  std::vector<Library> libraries;
  dl_iterate_phdr(
      [](dl_phdr_info* loaded, size_t, void* list) {
        Library& library = static_cast<std::vector<Library>*>(list)->emplace_back(Library{loaded->dlpi_name});
        for (const auto& segment : std::span(loaded->dlpi_phdr, loaded->dlpi_phnum)) {
          if (segment.p_type != PT_LOAD) continue;
          library.begin = std::min<uintptr_t>(library.begin, loaded->dlpi_addr + segment.p_vaddr);
          library.end = std::max<uintptr_t>(library.end, loaded->dlpi_addr + segment.p_vaddr + segment.p_memsz);
        }
        return 0;
      },
      &libraries);
  return libraries;
}

// Code that was generated at run time is in none, and its address stands for itself.
Library library_of(const void* address) {
  for (const Library& library : loaded_libraries()) {
    if (library.holds(address)) return library;
  }
  return {{}, reinterpret_cast<uintptr_t>(address), reinterpret_cast<uintptr_t>(address) + 1};
}

// In that library and those that it needs. The handle is kept if a function is found, so that it stays, or if
// `pins`, so that no other library takes this one's addresses.
void* find_in(const Library& library, const char* name, bool pins = false) {
  if (library.path.empty()) return nullptr;
  const NoForks no_forks;
  void* handle = dlopen(library.path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return nullptr;
  void* found = dlsym(handle, name);
  if (found != nullptr && are_in_one_library(found, reinterpret_cast<void*>(&loaded_libraries))) found = nullptr;
  if (found == nullptr && !pins) dlclose(handle);
  return found;
}

void* find_global(const char* name) {
  const NoForks no_forks;
  void* found = dlsym(RTLD_NEXT, name);
  if (found != nullptr) find_in(library_of(found), name);
  return found;
}

}  // namespace

bool are_in_one_library(const void* address, const void* other) { return library_of(address).holds(other); }

void* find_in_library_of(const void* address, const char* name) {
  const Library library = library_of(address);
  void* found = find_in(library, name);
  return library.holds(found) ? found : nullptr;
}

RealFunction find_real(const char* name, const void* caller, const RealSymbol::Examine& examine) {
  const auto examined = [&](void* address) {
    return RealFunction{address, examine ? examine(address) : Convention()};
  };
  void* const own = find_in(library_of(caller), name, /*pins=*/true);
  if (void* const global = find_global(name)) {
    const RealFunction first = examined(global);
    if (own == nullptr || own == global) return first;
    // The loader prefers the global one. But a caller whose own library is called otherwise was bound to that one,
    // before the other was opened.
    const RealFunction second = examined(own);
    return first.convention == second.convention ? first : second;
  }
  if (own != nullptr) return examined(own);

  // The call came through a pointer, or by a jump from the library that names the function.
  RealFunction chosen;
  std::vector<void*> seen{nullptr};
  for (const Library& library : loaded_libraries()) {
    void* const address = find_in(library, name);
    if (std::ranges::count(seen, address) != 0) continue;
    seen.push_back(address);
    const RealFunction other = examined(address);
    if (chosen.address == nullptr) chosen = other;
    if (other.convention.integers == chosen.convention.integers) continue;
    if (other.convention.integers == IntegerWidth::k32) chosen = other;
    std::fprintf(stderr,
                 "kernelc-blas: warning: libraries with integers of different widths have %s, and its caller is "
                 "linked to neither, so that of %s is taken\n",
                 name, library_of(chosen.address).path.c_str());
    break;
  }
  return chosen.address != nullptr ? chosen : examined(nullptr);
}

struct RealSymbol::Binding {
  Library caller;
  RealFunction function;
  const Binding* next;
};

RealFunction RealSymbol::for_caller(const void* caller, const Examine& examine) {
  for (const Binding* known = bindings_; known != nullptr; known = known->next) {
    if (known->caller.holds(caller)) return known->function;
  }
  const RealFunction found = find_real(name_, caller, examine);
  if (!found.convention.is_settled) return found;
  auto* const binding = new Binding{library_of(caller), found, bindings_};
  while (!bindings_.compare_exchange_weak(binding->next, binding)) {
  }
  return found;
}

}  // namespace kernelc::blas
