#include "plan/ops/schema.hpp"

#include <algorithm>

namespace kernelc::plan::ops {

const AttributeSchema* OpSchema::find_attribute(std::string_view attribute) const {
  const auto found = std::ranges::find(attributes, attribute, &AttributeSchema::name);
  return found == attributes.end() ? nullptr : &*found;
}

const OpSchema* find_schema(std::string_view op) {
  const auto found = std::ranges::find(schemas(), op, &OpSchema::name);
  return found == schemas().end() ? nullptr : &*found;
}

bool lowers_source_op(std::string_view source_op) {
  const auto matches = [&](std::string_view source) {
    return source.ends_with('*') ? source_op.starts_with(source.substr(0, source.size() - 1)) : source == source_op;
  };
  return std::ranges::any_of(schemas(),
                             [&](const OpSchema& op) { return std::ranges::any_of(op.sources, matches); });
}

}  // namespace kernelc::plan::ops
