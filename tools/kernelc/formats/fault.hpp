// The two ways in which a command fails, and a way to say where.
#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string_view>
#include <utility>

namespace kernelc::formats {

// A fault in the program, the input or the run.
class Fault : public std::runtime_error {
 public:
  template <class... Arguments>
  explicit Fault(fmt::format_string<Arguments...> format, Arguments&&... arguments)
      : std::runtime_error(fmt::format(format, std::forward<Arguments>(arguments)...)) {}
};

// A command line that is wrong as it stands.
class WrongCall : public Fault {
 public:
  using Fault::Fault;
};

// Does the work, and puts `place` before the message of a fault in it.
template <class Work>
decltype(auto) at_place(std::string_view place, const Work& work) {
  try {
    return work();
  } catch (const WrongCall& wrong) {
    throw WrongCall("{}: {}", place, wrong.what());
  } catch (const Fault& fault) {
    throw Fault("{}: {}", place, fault.what());
  }
}

}  // namespace kernelc::formats
