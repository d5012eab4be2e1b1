#include "ir/dialect/defaults.hpp"

#include <fmt/format.h>
#include <llvm/ADT/StringRef.h>

#include <array>

#include "ir/dialect/options.td.hpp"

namespace kernelc::ir {

std::optional<std::string> Defaults::fault() const {
  const auto wrong = [](std::string_view name, std::string_view given, const auto& allowed) {
    return fmt::format("{} must be {}, not \"{}\"", name, listed(allowed), given);
  };
  if (!enum_named<Fp64>(fp64)) return wrong("fp64", fp64, kFp64Cases);
  if (!enum_named<Accuracy>(accuracy)) return wrong("accuracy", accuracy, kAccuracyCases);
  if (int count = 0; !bits.empty() && (llvm::StringRef(bits).getAsInteger(10, count) || count < 8 || count > 64))
    return fmt::format("bits must be a whole number from 8 to 64, not {}", bits);
  if (!enum_named<Scaling>(scaling)) return wrong("scaling", scaling, kScalingCases);
  if (fusion != "on" && fusion != "off") return wrong("fusion", fusion, std::array{"on", "off"});
  return std::nullopt;
}

}  // namespace kernelc::ir
