#include "backends/cuda/host/operation.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <map>

namespace kernelc::cuda {

MakeOperation make_attention;
MakeOperation make_copy;
MakeOperation make_matmul, make_grouped_matmul;
MakeOperation make_route, make_sort_picks, make_scatter, make_combine;
MakeOperation make_stencil, make_reduce, make_spmv, make_thin_product;
MakeOperation make_sparse_format, make_sddmm, make_sparse_softmax, make_spmm, make_sparse_attention,
    make_sparse_gradient;
MakeOperation make_elementwise, make_normalize, make_quantize, make_dequantize, make_gather;
MakeFp64Operation make_gemm, make_summarize, make_scale, make_split, make_product, make_reconstruct, make_fallback;

namespace {

const std::map<std::string_view, MakeOperation*>& makers() {
  static const std::map<std::string_view, MakeOperation*> all{
      {"elementwise", make_elementwise},
      {"normalize", make_normalize},
      {"quantize", make_quantize},
      {"dequantize", make_dequantize},
      {"gather", make_gather},
      {"sparse.format", make_sparse_format},
      {"sparse.sddmm", make_sddmm},
      {"sparse.softmax", make_sparse_softmax},
      {"sparse.spmm", make_spmm},
      {"sparse.attention", make_sparse_attention},
      {"sparse.attention_grad", make_sparse_gradient},
      {"attention", make_attention},
      {"copy", make_copy},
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
  return all;
}

std::string spell(std::string_view scope, std::string_view function, std::string_view type) {
  return type.empty() ? fmt::format("{}{}", scope, function) : fmt::format("{0}{1}<{0}{2}>", scope, function, type);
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
  if (makers().contains(op.name())) return makers().at(op.name())(target, op);
  using enum backends::Fp64Kind;
  static const std::map<backends::Fp64Kind, MakeFp64Operation*> fp64_makers{
      {kGemm, make_gemm},       {kSummarize, make_summarize},     {kScale, make_scale},      {kSplit, make_split},
      {kProduct, make_product}, {kReconstruct, make_reconstruct}, {kFallback, make_fallback}};
  const backends::Fp64Op read = backends::read_fp64_op(op);
  return fp64_makers.at(read.kind)(target, read);
}

}  // namespace kernelc::cuda
