#include "runtime/config/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink-inl.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <thread>

#include "runtime/api/fork_barrier.hpp"

namespace kernelc::runtime {
namespace {

// spdlog's debug, info and warn follow each other as ours do.
constexpr int kLevelOffset = spdlog::level::debug;

// A fork may copy it while another thread holds it. It names its holder's process, so the child can take it over.
class ForkSafeMutex {
 public:
  void lock() {
    for (const pid_t process = getpid(); holder_.exchange(process) == process;)
      std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  void unlock() { holder_ = 0; }

 private:
  std::atomic<pid_t> holder_ = 0;
};

// spdlog's stderr sink has a global mutex, which a fork may leave locked. stdio's lock is reset in the child.
void log_to_standard_error(void* /*user*/, kc_log_level level, const char* message) {
  const auto name = spdlog::level::to_string_view(static_cast<spdlog::level::level_enum>(level + kLevelOffset));
  std::fprintf(stderr, "kernelc: %.*s: %s\n", static_cast<int>(name.size()), name.data(), message);
}

class CallbackSink : public spdlog::sinks::base_sink<ForkSafeMutex> {
 public:
  CallbackSink(Log::Callback callback, void* user) : callback_(callback), user_(user) {}

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    const std::string text(message.payload.begin(), message.payload.end());
    callback_(user_, static_cast<kc_log_level>(message.level - kLevelOffset), text.c_str());
  }
  void flush_() override {}

  Log::Callback callback_;
  void* user_;
};

}  // namespace

Log::Log(const std::string& level, Callback callback, void* user) {
  logger_ = std::make_shared<spdlog::logger>(
      "kernelc", std::make_shared<CallbackSink>(callback != nullptr ? callback : log_to_standard_error, user));
  logger_->set_level(spdlog::level::from_str(level));
}

void Log::write(kc_log_level level, std::string_view message) const noexcept {
  const ForksAllowed forks_allowed;
  logger_->log(static_cast<spdlog::level::level_enum>(level + kLevelOffset),
               spdlog::string_view_t(message.data(), message.size()));
}

}  // namespace kernelc::runtime
