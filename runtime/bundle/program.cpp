#include "runtime/bundle/program.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "plan/json.hpp"
#include "runtime/error.hpp"

namespace kernelc::runtime {

const CompiledTarget& Program::target_for(const std::vector<std::string>& architectures) const {
  for (const std::string& architecture : architectures) {
    for (const CompiledTarget& target : targets) {
      if (target.plan.architecture == architecture) return target;
    }
  }
  std::vector<std::string_view> present;
  present.reserve(targets.size());
  for (const CompiledTarget& target : targets) present.push_back(target.plan.architecture);
  fail(KC_ERROR_UNSUPPORTED, "{0}: it holds code for {1}, but not for {2}; compile it with --arch {2}", label,
       fmt::join(present, ", "), architectures.front());
}

void Program::require_files() const {
  for (const CompiledTarget& target : targets) {
    if (!target.on_demand) continue;
    fail(KC_ERROR_INVALID_CALL, "{}: it was compiled with on_demand, so it holds no kernels for {}", label,
         target.plan.architecture);
  }
}

std::string Program::text(const std::string& architecture, std::string_view what) const {
  if (what == "source") return source;
  const CompiledTarget& target = target_for({architecture});
  if (what == "plan") return format == kBundleFormat ? plan::to_text(target.plan) : target.stored_plan;
  if (what != "cuda" && what != "ptx") {
    fail(KC_ERROR_INVALID_CALL, "a program has no \"{}\" text; it has source, plan, cuda and ptx", what);
  }
  require_files();
  std::string joined;
  for (const CompiledTarget::File& file : target.files) {
    if (file.name.ends_with(what == "cuda" ? ".cu" : ".ptx")) joined += file.bytes;
  }
  if (joined.empty()) fail(KC_ERROR_UNSUPPORTED, "plugin {} makes no {} for {}", target.plugin, what, architecture);
  return joined;
}

}  // namespace kernelc::runtime
