// Runs the Python that has the packages of the proofs.
#pragma once

#include <cstdio>
#include <stdexcept>
#include <string>

namespace kernelc::ptxsim {

// Returns what it prints.
inline std::string run_command(const std::string& command) {
  // NOLINTNEXTLINE(bugprone-command-processor): every part of the command is fixed at build time.
  std::FILE* pipe = popen(command.c_str(), "r");
  std::string output;
  for (int c = 0; pipe != nullptr && (c = std::fgetc(pipe)) != EOF;) output += static_cast<char>(c);
  if (pipe == nullptr || pclose(pipe) != 0) {
    throw std::runtime_error(command + " failed; it needs the packages of tools/setup/requirements-proofs.txt");
  }
  return output;
}

inline std::string run_python(const std::string& arguments) {
  return run_command("TRITON_HOME='" PTXSIM_GENERATED "' '" KERNELC_PYTHON "' -B " + arguments);
}

}  // namespace kernelc::ptxsim
