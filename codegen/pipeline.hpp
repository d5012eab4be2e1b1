// The compiler's stages, from text to plans, with no trace of MLIR in their interface. Faults are thrown as Error.
#pragma once

#include <functional>
#include <kernelc/kernelc.hpp>
#include <memory>
#include <string>
#include <string_view>

#include "ir/words.hpp"
#include "runtime/plan/plan.hpp"

namespace kernelc::codegen {

// Throws an Error that says why, if the target's plugin can't run a source op.
using RequireSupport = std::function<void(const plan::Op&)>;

// A program that has been parsed, verified and inlined, and has its defaults.
class Source {
 public:
  // The defaults must be valid.
  Source(std::string_view text, std::string_view name, const ir::Defaults& defaults);
  ~Source();

  // As a bundle keeps them: valid UTF-8, and the name without its folder.
  const std::string& text() const;
  std::string file_name() const;

  std::string lowered_ir(const plan::Target& target, const RequireSupport& require_support);
  plan::Plan plan(const plan::Target& target, const RequireSupport& require_support);

  // What the passes had to say about slower ways that they took, each once.
  const std::vector<std::string>& remarks() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace kernelc::codegen
