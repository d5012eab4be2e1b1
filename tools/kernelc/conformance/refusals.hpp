// Tests that a plugin refuses what it does not read. The runtime would never send such an op, so these checks call
// the plugin's table themselves.
#pragma once

#include <kernelc/plugin.h>

#include <span>
#include <string>
#include <string_view>

namespace kernelc::conformance {

// Throws unless the answer is KC_PLUGIN_UNSUPPORTED, with a reason.
void require_refusal(kc_plugin_status status, const kc_message& why, std::string_view asked);

// Loads the bundles' plans with one op altered at a time: by an unknown attribute, enum value, opcode or element
// type. Throws if one is not refused, and otherwise gives their number. `simulator` is empty for a real device.
size_t check_refusals(const kc_plugin& table, const std::string& simulator, const std::string& architecture,
                      std::span<const std::string> bundles);

}  // namespace kernelc::conformance
