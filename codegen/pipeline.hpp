// The compiler's stages, from text to plans, with no trace of MLIR in their interface. Faults are thrown as Error.
#pragma once

#include <functional>
#include <kernelc/kernelc.hpp>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "codegen/sample_call.hpp"
#include "ir/dialect/defaults.hpp"
#include "plan/plan.hpp"

namespace kernelc::codegen {

// What the plugins say of source ops.
struct Support {
  // Why the target's plugin lacks the op, if it does. It is not asked if `since` is later than its opset.
  std::function<std::optional<std::string>(const plan::Op&, int since)> objection;
  // Hands such an op to the CPU plugin, and gives that plugin's target. Throws an Error if it can't run the op
  // either.
  std::function<plan::Target(const plan::Op&, const std::string& reason)> fall_back;
};

// A program that has been parsed, verified and inlined, and has its defaults.
class Source {
 public:
  // The defaults must be valid.
  Source(std::string_view text, std::string_view name, const ir::Defaults& defaults);
  ~Source();

  // As a bundle keeps them: valid UTF-8, and the name without its folder.
  const std::string& text() const;
  std::string file_name() const;

  // Settles one function's scaling = "auto" for these targets, and says how. Each then has an entry in `options`.
  std::string calibrate(const Samples& samples, std::span<const plan::Target> targets,
                        std::map<std::string, std::string>& options);

  // Settles it again, for these stored plans' targets, as the options that calibrate() wrote say.
  void restore_calibration(std::span<const plan::Plan> plans, std::map<std::string, std::string>& options);

  std::string lowered_ir(const plan::Target& target, const Support& support);
  plan::Plan plan(const plan::Target& target, const Support& support);

  // See kc_explain.
  std::string explain(const SampleCall& call, const plan::Target& target, const Support& support,
                      double ideal_alpha);

  // The passes' warnings about slower fallbacks, without duplicates.
  const std::vector<std::string>& remarks() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace kernelc::codegen
