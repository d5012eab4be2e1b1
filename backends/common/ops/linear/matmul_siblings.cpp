#include "backends/common/ops/linear/matmul_siblings.hpp"

#include <fmt/format.h>

#include <numeric>

namespace kernelc::backends {
namespace {

size_t total_before(const std::vector<int64_t>& counts, size_t product) {
  return std::accumulate(counts.begin(), counts.begin() + static_cast<int64_t>(product), int64_t{0});
}

std::string epilogue_name(size_t product) { return fmt::format("epilogue_{}", product); }

}  // namespace

MatmulSiblingsOp::MatmulSiblingsOp(const plugin::Op& op) : MatmulSiblings(op) {
  const size_t products = op.has(epilogue_name(kMostProducts - 1)) ? kMostProducts : kMostProducts - 1;
  require(count() == products && output_counts.size() == products && parameter_counts.size() == products &&
              total_before(input_counts, products) == op.inputs().size() &&
              total_before(output_counts, products) == op.outputs().size(),
          kName, "its counts don't fit its epilogues and its operands");
  const int64_t operands = 2 + (a_block ? 1 : 0) + (b_block ? 1 : 0) + (tensor_scaled ? 1 : 0);
  const auto element = [](const kc_operand_type* type) { return type->element; };
  for (size_t product = 0; product < products; ++product) {
    require_types(input_counts[product] >= operands &&
                      std::ranges::equal(op.inputs().first(operands),
                                         op.inputs().subspan(total_before(input_counts, product), operands), {},
                                         element, element),
                  kName);
  }
}

void MatmulSiblingsOp::check_shapes(const Launch& launch) const {
  ops::require_parameters(kName, launch, total_before(parameter_counts, count()));
  for (size_t product = 1; product < count(); ++product)
    require_shapes(has_shape(*launch_of(product, launch).inputs[0], shape_of(*launch.inputs[0])), kName);
}

void MatmulSiblingsOp::for_each_product(const plugin::Op& op,
                                        const std::function<void(const plugin::Op&)>& read) const {
  for (size_t product = 0; product < count(); ++product) {
    const std::string text(op.text(epilogue_name(product)));
    const kc_attribute epilogue{
        .size = sizeof(kc_attribute), .name = "epilogue", .kind = KC_ATTRIBUTE_TEXT, .text = text.c_str()};
    std::vector<const kc_attribute*> attributes{&epilogue};
    std::ranges::copy_if(op.attributes(), std::back_inserter(attributes), [](const kc_attribute* each) {
      const std::string_view name = each->name;
      return name.ends_with("_block") || name == "tensor_scaled";
    });
    const auto inputs = op.inputs().subspan(total_before(input_counts, product), input_counts[product]);
    const auto outputs = op.outputs().subspan(total_before(output_counts, product), output_counts[product]);
    const kc_op own{sizeof(kc_op), "matmul",      attributes.data(), attributes.size(),
                    inputs.data(), inputs.size(), outputs.data(),    outputs.size()};
    read(plugin::Op(&own));
  }
}

kc_launch MatmulSiblingsOp::launch_of(size_t product, const Launch& launch) const {
  kc_launch own = static_cast<const kc_launch&>(launch);
  own.inputs += total_before(input_counts, product);
  own.input_count = input_counts[product];
  own.outputs += total_before(output_counts, product);
  own.output_count = output_counts[product];
  own.parameters += total_before(parameter_counts, product);
  own.parameter_count = parameter_counts[product];
  return own;
}

}  // namespace kernelc::backends
