// The runtime's one exception. The C API turns it into a kc_error.
#pragma once

#include <fmt/format.h>
#include <kernelc/plugin.h>

#include <kernelc/kernelc.hpp>

namespace kernelc::runtime {

template <class... Arguments>
[[noreturn]] void fail(kc_error_code code, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Error(code, fmt::format(format, std::forward<Arguments>(arguments)...));
}

// Calls a plugin function whose last parameter is its message, and throws what it reports.
template <class Function, class... Arguments>
void call_plugin(Function function, Arguments... arguments) {
  kc_message why;
  why.text[0] = '\0';
  const kc_plugin_status status = function(arguments..., &why);
  if (status == KC_PLUGIN_OK) return;
  why.text[sizeof why.text - 1] = '\0';
  throw Error(status == KC_PLUGIN_UNSUPPORTED     ? KC_ERROR_UNSUPPORTED
              : status == KC_PLUGIN_UNAVAILABLE   ? KC_ERROR_UNAVAILABLE
              : status == KC_PLUGIN_OUT_OF_MEMORY ? KC_ERROR_OUT_OF_MEMORY
                                                  : KC_ERROR_FAILED,
              why.text);
}

// Runs `work`, and puts `where` before the message of a failure. One that has no code gets `code`.
template <class Work>
auto in_context(std::string_view where, kc_error_code code, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", where, error.what());
  } catch (const std::runtime_error& error) {
    fail(code, "{}: {}", where, error.what());
  }
}

// "1.5 GiB"
inline std::string size_text(uint64_t bytes) {
  constexpr double kMiB = 1 << 20;
  const auto size = static_cast<double>(bytes);
  if (size < kMiB) return fmt::format("{} bytes", bytes);
  return size < 1024 * kMiB ? fmt::format("{:.1f} MiB", size / kMiB)
                            : fmt::format("{:.1f} GiB", size / 1024 / kMiB);
}

}  // namespace kernelc::runtime
