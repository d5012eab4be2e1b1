// A vector layer whose operators add instructions to a graph. The source that the interpreter's loops are made from
// is compiled over it too, so the two cannot come to differ.
#include "backends/cpu/fusion/jit/traced_functions.hpp"

#include <bit>
#include <type_traits>

#define KC_PATH traced

namespace kernelc::cpu::traced {
namespace {

using namespace jit;
using namespace jit::x86;

thread_local Graph* graph = nullptr;

// As with the compiler's vectors, a scalar stands for a vector of it, and a cast keeps the bits.
template <class Lane>
struct Vector {
  static constexpr bool kIsFloat = std::is_same_v<Lane, float>;

  Vector() : Vector(0) {}
  template <class Scalar>
    requires std::is_arithmetic_v<Scalar>
  Vector(Scalar x) : node(graph->constant_32(std::bit_cast<uint32_t>(static_cast<Lane>(x)))) {}
  template <class Other>
  explicit Vector(Vector<Other> x) : node(x.node) {}
  Vector(std::in_place_t /*tag*/, Node of) : node(of) {}

  static Vector of(const Encoding& encoding, Node a, Node b = kNoNode, Node c = kNoNode) {
    return {std::in_place, (*graph)(encoding, a, b, c)};
  }
  static Vector<int32_t> compare(Predicate predicate, Vector a, Vector b) {
    static_assert(kIsFloat);
    return Vector<int32_t>::of(vcmp.of_32.with(predicate), a.node, b.node);
  }

  friend Vector operator+(Vector a, Vector b) { return of(kIsFloat ? vadd.of_32 : vpadd.of_32, a.node, b.node); }
  friend Vector operator-(Vector a, Vector b) { return of(kIsFloat ? vsub.of_32 : vpsub.of_32, a.node, b.node); }
  friend Vector operator*(Vector a, Vector b) { return of(kIsFloat ? vmul.of_32 : vpmulld, a.node, b.node); }
  friend Vector operator/(Vector a, Vector b) {
    static_assert(kIsFloat);
    return of(vdiv.of_32, a.node, b.node);
  }
  friend Vector operator&(Vector a, Vector b) { return of(vpand, a.node, b.node); }
  friend Vector operator|(Vector a, Vector b) { return of(vpor, a.node, b.node); }
  friend Vector operator<<(Vector a, int count) { return of(vpsll.of_32.with(count), a.node); }
  friend Vector operator>>(Vector a, int count) {
    return of((std::is_signed_v<Lane> ? vpsrad : vpsrl.of_32).with(count), a.node);
  }
  friend Vector<int32_t> operator<(Vector a, Vector b) { return compare(kLt, a, b); }
  friend Vector<int32_t> operator>(Vector a, Vector b) { return compare(kGt, a, b); }
  friend Vector<int32_t> operator==(Vector a, Vector b) { return compare(kEq, a, b); }

  Node node;
};

using Floats = Vector<float>;
using FloatBits = Vector<uint32_t>;
using Words = Vector<int32_t>;

Floats splat(float x) { return x; }
Floats multiply_add(Floats a, Floats b, Floats c) { return Floats::of(vfmadd.of_32, a.node, b.node, c.node); }
Floats least(Floats a, Floats b) { return Floats::of(vmin.of_32, a.node, b.node); }
Floats magnitude(Floats x) { return Floats(Words(x) & INT32_MAX); }
Floats with_sign_of(Floats size, Floats x) { return Floats(Words(size) | (Words(x) & INT32_MIN)); }
Floats to_floats(Words x) { return Floats::of(vcvtdq2ps, x.node); }
Floats blend(Words mask, Floats a, Floats b) { return {std::in_place, graph->blend(mask.node, a.node, b.node)}; }

}  // namespace
}  // namespace kernelc::cpu::traced

#include "backends/cpu/simd/elementary.hpp"

namespace kernelc::cpu::jit {

std::optional<Node> trace_function(Graph& graph, backends::Opcode opcode, Node x) {
  using enum backends::Opcode;
  const auto function = opcode == kExp    ? traced::exp
                        : opcode == kExp2 ? traced::exp2
                        : opcode == kLog  ? traced::log
                        : opcode == kTanh ? traced::tanh
                        : opcode == kErf  ? traced::erf
                                          : nullptr;
  if (function == nullptr) return std::nullopt;
  traced::graph = &graph;
  const Node result = function({std::in_place, x}).node;
  traced::graph = nullptr;
  return result;
}

}  // namespace kernelc::cpu::jit
