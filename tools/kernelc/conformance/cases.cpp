// No size is a multiple of a likely tile, and the larger ones span more than one.
#include "tools/kernelc/conformance/cases.hpp"

namespace kernelc::conformance {

std::span<const Case> cases() {
  // clang-format off
  static const Case kCases[] = {
      {"copies", R"(
!h = tensor<?x?x?xf16>
!i = tensor<?xi32>
func.func @main(%x: !h, %n: !i) -> (!h, !i) {
  %t = kc.transpose %x {perm = [2, 0, 1]} : (!h) -> !h
  return %t, %n : !h, !i
})", {"5x37x9", "301"}},
      {"f64 product", R"(
!m = tensor<?x?xf64>
func.func @main(%a: !m, %b: !m) -> (!m) {
  %c = kc.gemm %a, %b : (!m, !m) -> !m
  return %c : !m
})", {"141x75", "75x133"}},
      {"f64 product of no terms", R"(
!m = tensor<?x?xf64>
func.func @main(%a: !m, %b: !m) -> (!m) {
  %c = kc.gemm %a, %b : (!m, !m) -> !m
  return %c : !m
})", {"13x0", "0x11"}},
      {"f64 product of no rows", R"(
!m = tensor<?x?xf64>
func.func @main(%a: !m, %b: !m) -> (!m) {
  %c = kc.gemm %a, %b : (!m, !m) -> !m
  return %c : !m
})", {"0x7", "7x11"}},
      {"thin f64 product", R"(
!m = tensor<?x?xf64>
func.func @main(%a: !m, %b: !m) -> (!m) {
  %c = kc.gemm %a, %b : (!m, !m) -> !m
  return %c : !m
})", {"150x140", "140x3"}},
      {"f64 update in place", R"(
!m = tensor<?x?x?xf64>
func.func @main(%a: !m, %b: !m, %c: !m) -> (!m {kc.alias = 2}) {
  %d = kc.gemm %a, %b, %c {alpha = -0.5, beta = 3.0, trans_a = true} : (!m, !m, !m) -> !m
  return %d : !m
})", {"3x19x45", "3x19x23", "3x45x23"}},
      {"exact f64 product", R"(
!m = tensor<?x?xf64>
func.func @main(%a: !m, %b: !m) -> (!m) {
  %c = kc.gemm %a, %b {accuracy = "exact"} : (!m, !m) -> !m
  return %c : !m
})", {"141x75", "75x133"}},
      {"f32 product", R"(
!m = tensor<?x?xf32>
func.func @main(%a: !m, %b: !m) -> (!m) {
  %c = kc.gemm %a, %b : (!m, !m) -> !m
  return %c : !m
})", {"141x75", "75x133"}},
      {"bf16 product with an epilogue", R"(
!m = tensor<?x?xbf16>
!v = tensor<?xbf16>
func.func @main(%a: !m, %b: !m, %bias: !v) -> (!m) {
  %c = kc.gemm %a, %b {trans_b = true} : (!m, !m) -> !m
  %rows = kc.broadcast %bias, %c : (!v, !m) -> !m
  %sum = arith.addf %c, %rows : !m
  return %sum : !m
})", {"141x75", "133x75", "133"}},
      {"MXFP8 product", R"(
!m = tensor<?x?xbf16>
func.func @main(%a: !m, %b: !m) -> (!m) {
  %c = kc.gemm %a, %b {scaling = "mxfp8"} : (!m, !m) -> !m
  return %c : !m
})", {"141x160", "160x133"}},
      {"element-wise work", R"(
!m = tensor<?x?xf32>
func.func @main(%x: !m, %y: !m) -> (!m) {
  %t = math.tanh %x : !m
  %p = arith.mulf %t, %y : !m
  return %p : !m
})", {"67x301", "67x301"}},
      {"softmax and layer norm", R"(
!m = tensor<?x?xf32>
!v = tensor<?xf32>
func.func @main(%x: !m, %gamma: !v, %beta: !v) -> (!m, !m) {
  %s = kc.softmax %x : (!m) -> !m
  %n = kc.layer_norm %x, %gamma, %beta : (!m, !v, !v) -> !m
  return %s, %n : !m, !m
})", {"37x301", "301", "301"}},
      {"causal attention", R"(
!t = tensor<?x?x?x64xf16>
func.func @main(%q: !t, %k: !t, %v: !t) -> (!t) {
  %o = kc.attention %q, %k, %v {causal = true} : (!t, !t, !t) -> !t
  return %o : !t
})", {"1x2x133x64", "1x1x150x64", "1x1x150x64"}},
      {"gather", R"(
!m = tensor<?x?xf32>
!i = tensor<?xi32>
func.func @main(%x: !m, %rows: !i) -> (!m) {
  %g = kc.gather %x, %rows : (!m, !i) -> !m
  return %g : !m
})", {"20x33", "71"}},
      {"stencil in a loop", R"(
!m = tensor<?x?xf64>
func.func @main(%start: !m) -> (!m) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %end = scf.for %i = %c0 to %c3 step %c1 iter_args(%u = %start) -> (!m) {
    %v = kc.stencil %u {offsets = [[0, 0], [1, 0], [0, -1]], weights = [0.5, 0.25, 0.25]} : (!m) -> !m
    scf.yield %v : !m
  }
  return %end : !m
})", {"45x141"}},
      {"reductions", R"(
!m = tensor<?x?xf64>
!v = tensor<?xf64>
!s = tensor<f64>
func.func @main(%x: !m, %y: !v) -> (!v, !s) {
  %sums = kc.reduce %x {kind = "sum", axes = [0]} : (!m) -> !v
  %dot = kc.dot %y, %y {accuracy = "exact"} : (!v, !v) -> !s
  return %sums, %dot : !v, !s
})", {"301x45", "5001"}},
      {"sparse product", R"(
!s = !kc.sparse<?x?xf64>
!v = tensor<?xf64>
func.func @main(%a: !s, %x: !v) -> (!v) {
  %y = kc.spmm %a, %x : (!s, !v) -> !v
  return %y : !v
})", {"201x150", "150"}},
      {"sparse attention", R"(
!p = !kc.sparse<?x?xi1>
!s = !kc.sparse<?x?xf32>
!m = tensor<?x24xf32>
func.func @main(%graph: !p, %q: !m, %k: !m, %v: !m) -> (!m) {
  %scores = kc.sddmm %graph, %q, %k {scale = 0.25} : (!p, !m, !m) -> !s
  %weights = kc.softmax %scores : (!s) -> !s
  %o = kc.spmm %weights, %v : (!s, !m) -> !m
  return %o : !m
})", {"201x150", "201x24", "150x24", "150x24"}},
      {"experts", R"(
!m = tensor<?x?xf32>
!logits = tensor<?x4xf32>
!w = tensor<4x?x?xf32>
!shares = tensor<?x2xf32>
!picks = tensor<?x2xi32>
!offsets = tensor<5xi32>
func.func @main(%x: !m, %logits: !logits, %w: !w) -> (!m) {
  %shares, %experts = kc.route %logits {top_k = 2, score = "softmax"} : (!logits) -> (!shares, !picks)
  %rows, %offsets, %slots = kc.dispatch %x, %experts {num_experts = 4} : (!m, !picks) -> (!m, !offsets, !picks)
  %y = kc.grouped_gemm %rows, %w, %offsets : (!m, !w, !offsets) -> !m
  %o = kc.combine %y, %slots, %shares : (!m, !picks, !shares) -> !m
  return %o : !m
})", {"71x40", "71x4", "4x40x35"}},
  };
  // clang-format on
  return kCases;
}

}  // namespace kernelc::conformance
