// Gives each op its operation and its name in reports.
#include "backends/cpu/core/module.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backends/cpu/ops/ozaki/fp64_step.hpp"

namespace kernelc::cpu {

MakeOperation make_attention;
MakeOperation make_copy;
MakeOperation make_sparse_format, make_sddmm, make_sparse_softmax, make_spmm, make_sparse_attention,
    make_sparse_attention_grad;
MakeOperation make_elementwise, make_normalize, make_quantize, make_dequantize, make_gather;
MakeOperation make_matmul, make_grouped_matmul;
MakeOperation make_route, make_sort_picks, make_scatter, make_combine;
MakeOperation make_stencil, make_reduce, make_spmv, make_thin_product;

namespace {

using backends::Fp64Kind;

struct Factory {
  std::string_view op;
  MakeOperation* make;
};

constexpr Factory kFactories[] = {
    {"attention", make_attention},
    {"copy", make_copy},
    {"sparse.format", make_sparse_format},
    {"sparse.sddmm", make_sddmm},
    {"sparse.softmax", make_sparse_softmax},
    {"sparse.spmm", make_spmm},
    {"sparse.attention", make_sparse_attention},
    {"sparse.attention_grad", make_sparse_attention_grad},
    {"elementwise", make_elementwise},
    {"normalize", make_normalize},
    {"quantize", make_quantize},
    {"dequantize", make_dequantize},
    {"gather", make_gather},
    {"matmul", make_matmul},
    {"grouped_matmul", make_grouped_matmul},
    {"route", make_route},
    {"sort_picks", make_sort_picks},
    {"scatter", make_scatter},
    {"combine", make_combine},
    {"stencil", make_stencil},
    {"reduce", make_reduce},
    {"sparse.spmv", make_spmv},
    {"thin_product", make_thin_product},
};

struct Fp64Factory {
  Fp64Kind kind;
  std::string_view name;
  MakeFp64Operation* make;
};

constexpr Fp64Factory kFp64Factories[] = {
    {Fp64Kind::kGemm, "gemm_f64", make_gemm},
    {Fp64Kind::kSummarize, "residue_summarize", make_summarize},
    {Fp64Kind::kScale, "residue_scale", make_scale},
    {Fp64Kind::kSplit, "residue_split", make_split},
    {Fp64Kind::kProduct, "residue_product", make_product},
    {Fp64Kind::kReconstruct, "residue_reconstruct", make_reconstruct},
    {Fp64Kind::kFallback, "residue_fallback", make_fallback},
};

}  // namespace

Module::Module(const Machine& machine, std::span<const plugin::Op> ops) {
  const DefaultArithmetic arithmetic;
  for (const plugin::Op& op : ops) {
    const auto* factory = std::ranges::find(kFactories, op.name(), &Factory::op);
    if (factory != std::end(kFactories)) {
      add(machine, factory->op, factory->make(machine, op));
    } else {
      add(machine, backends::read_fp64_op(op));
    }
  }
}

Module::Module(const Machine& machine, const backends::Fp64Op& op) { add(machine, op); }

void Module::add(const Machine& machine, const backends::Fp64Op& op) {
  const Fp64Factory& factory = *std::ranges::find(kFp64Factories, op.kind, &Fp64Factory::kind);
  add(machine, factory.name, factory.make(machine, op));
}

void Module::add(const Machine& machine, std::string_view name, std::unique_ptr<Operation> operation) {
  operations_.push_back(std::move(operation));
  kernel_names_.push_back(fmt::format("{}_{}", name, machine.path.name));
  std::ranges::replace(kernel_names_.back(), '.', '_');
}

size_t Module::opaque_size(size_t op, size_t output, const kc_operand& operand) const {
  return operations_.at(op)->opaque_size(output, operand);
}

size_t Module::scratch_size(const kc_launch& launch) const {
  const DefaultArithmetic arithmetic;
  return operation_for(launch).scratch_size(launch);
}

void Module::launch(const kc_launch& launch, kc_launch_record& record) const {
  const DefaultArithmetic arithmetic;
  operation_for(launch).run(launch);
  if (launch.progress != nullptr) launch.progress(launch.progress_user, 1);
  record.kernel = kernel_names_[launch.op].c_str();
  record.launches = 1;
}

const Operation& Module::operation_for(const kc_launch& launch) const {
  const Operation& operation = *operations_.at(launch.op);
  operation.check_shapes(launch);
  return operation;
}

}  // namespace kernelc::cpu
