#include "backends/cuda/host/operation.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>

#include "plan/ops/op_list.gen.hpp"

namespace kernelc::cuda {

#define KC_DECLARE_FACTORY(identifier, name) MakeOperation make_##identifier;
KC_PLAN_OPS(KC_DECLARE_FACTORY)
#undef KC_DECLARE_FACTORY

namespace {

struct Factory {
  std::string_view op;
  MakeOperation* make;
};

constexpr Factory kFactories[] = {
#define KC_FACTORY(identifier, name) {name, make_##identifier},
    KC_PLAN_OPS(KC_FACTORY)
#undef KC_FACTORY
};

std::string spell(std::string_view scope, std::string_view function, std::string_view type) {
  if (type.empty()) return fmt::format("{}{}", scope, function);
  const bool is_number = type.front() >= '0' && type.front() <= '9';
  return fmt::format("{}{}<{}{}>", scope, function, is_number ? "" : scope, type);
}

}  // namespace

Kernel::Kernel(std::string_view function, std::string_view type, int block_threads, int dynamic_shared_bytes)
    : name(spell("", function, type)),
      expression(spell("kernelc::cuda::", function, type)),
      threads(block_threads),
      shared_bytes(dynamic_shared_bytes) {}

TranslationUnit generated_unit(std::string_view stem, std::string_view file, std::vector<Kernel> kernels,
                               std::string generated) {
  std::string decisive = generated;
  for (const Kernel& kernel : kernels) decisive += kernel.expression;
  return {fmt::format("{}_{:016x}", stem, XXH3_64bits(decisive.data(), decisive.size())), std::string(file),
          std::move(kernels), std::move(generated)};
}

std::unique_ptr<Operation> make_operation(const Target& target, const plugin::Op& op) {
  const auto* factory = std::ranges::find(kFactories, op.name(), &Factory::op);
  backends::require(factory != std::end(kFactories), op.name(), "this plugin has no such op");
  return factory->make(target, op);
}

}  // namespace kernelc::cuda
