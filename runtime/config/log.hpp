// A context's log. Each has a logger of its own, so a host's use of spdlog is left alone.
#pragma once

#include <kernelc/kernelc.h>

#include <memory>
#include <string>
#include <string_view>

namespace spdlog {
class logger;
}

namespace kernelc::runtime {

class Log {
 public:
  using Callback = void (*)(void* user, kc_log_level level, const char* message);

  // With no callback it writes to standard error.
  Log(const std::string& level, Callback callback, void* user);

  void write(kc_log_level level, std::string_view message) const noexcept;

 private:
  std::shared_ptr<spdlog::logger> logger_;
};

}  // namespace kernelc::runtime
