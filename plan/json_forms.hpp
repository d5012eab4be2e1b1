// The JSON trees behind json.hpp, for code that embeds them in larger documents.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "plan/plan.hpp"

namespace kernelc::plan {

using Json = nlohmann::ordered_json;

// Refuses nesting deep enough to overflow the stack of a recursive reader.
Json parse_json(std::string_view text);
// Names come from users' files, so bytes that aren't UTF-8 are replaced rather than refused.
std::string dump_json(const Json& json);

void to_json(Json& json, const SourceOp& op);

}  // namespace kernelc::plan
