// The standard streams: messages, and the line that shows progress.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <thread>

namespace kernelc::cli {

// Prints "LABEL: MESSAGE" on a line of its own. Any thread may call it.
void tell(std::string_view label, std::string_view message);

void warn(const std::string& message);

// A Fault if anything that was printed could not be written.
void flush_standard_output();

// While it lives, a terminal shows what is being done, once that has taken long enough to wonder about.
class Progress {
 public:
  // `share_done`, from 0 to 1, is called from another thread.
  explicit Progress(std::string activity, std::function<double()> share_done = {});

 private:
  std::jthread painter_;
};

// "3.2 ms", or "-" if it is not finite.
std::string duration_text(double seconds);

}  // namespace kernelc::cli
