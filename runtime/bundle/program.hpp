// A compiled program: for each architecture, a plan and what its plugin made of it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "plan/plan.hpp"

namespace kernelc::runtime {

// Raise it when a stored plan would be misread, or would not give what its source means. A bundle of an older
// format is then compiled again. See docs/reference/bundles.md.
inline constexpr int kBundleFormat = 2;

struct CompiledTarget {
  struct File {
    std::string name;
    std::string bytes;
  };
  std::string plugin;
  plan::Plan plan;
  std::vector<File> files;
  std::string kernel_interface;  // as in kc_target_traits; empty for none
  // Of an older format only. Its plan is saved as it was stored, and need not be one that this version can read: if
  // it isn't, `plan` has only its architecture, and `plan_fault` the cause.
  std::string stored_plan;
  std::string plan_fault;
  bool on_demand = false;  // it has no files, since its plugin compiles what calls need
};

struct Program {
  std::string label;  // what messages call it: the source's name, or the bundle's
  std::string producer;
  // The source and its options stay with the code, so that a later version can always compile it again.
  std::string source_name;
  std::string source;
  std::map<std::string, std::string> options;
  std::vector<CompiledTarget> targets;
  int format = kBundleFormat;

  // The target for the first of these architectures that it has. Throws if it has none.
  const CompiledTarget& target_for(const std::vector<std::string>& architectures) const;
  // Throws if a target is compiled on demand.
  void require_files() const;
  // As kc_program_text.
  std::string text(const std::string& architecture, std::string_view what) const;
};

}  // namespace kernelc::runtime
