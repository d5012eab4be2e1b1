include "ir/ops/core/complex/operands.td"

def KC_ComplexMathKind : KC_Enum<"ComplexMathKind", [
  KC_Case<"add", "x + y">,
  KC_Case<"sub", "x - y">,
  KC_Case<"mul", "x · y, from four real products that are each rounded">,
  KC_Case<"div", "x / y, by Smith's method, scaled so that it overflows or underflows only if its result does">,
  KC_Case<"eq", "Whether both parts are equal, as `i1`">,
  KC_Case<"ne", "Whether they are not">,
  KC_Case<"neg", "-x">,
  KC_Case<"abs", "The magnitude, which is real. It overflows or underflows only if its result does">,
  KC_Case<"angle", "The argument, which is real, from -π to π">,
  KC_Case<"exp", "e to the power x">,
  KC_Case<"log", "The principal logarithm. On the negative real axis, the sign of the zero chooses the side">,
  KC_Case<"sqrt", "The principal square root, with the same cut">,
  KC_Case<"convert", "x in the result's complex type, rounded to nearest even. A real x gets an imaginary part of +0">]>;

def KC_ComplexMathOp : KC_Op<"complex_math", [KC_TakesComplex, KC_Decompose]> {
  let summary = "Element-wise arithmetic on complex numbers, which `arith` and `math` don't take";
  let description = [{
    The operands and the result have one shape, and their parts have one type, except under `"convert"`. One of two
    operands may be real. It is then not given an imaginary part, so multiplying by it costs two products.

    The op becomes real arithmetic on the parts, which fuses like any other. `arith.select` takes complex numbers as
    it is.

        %p = kc.complex_math %z, %w {kind = "mul"}
            : (tensor<?xcomplex<f64>>, tensor<?xcomplex<f64>>) -> tensor<?xcomplex<f64>>
        %r = kc.complex_math %p {kind = "abs"} : (tensor<?xcomplex<f64>>) -> tensor<?xf64>
  }];
  let since = 1;
  let arguments = (ins Arg<KC_RealsOrComplexes, "The first operand">:$x,
                       Arg<Optional<KC_RealsOrComplexes>, "The second, for the kinds from `add` to `ne`">:$y,
                       Arg<KC_ComplexMathKind, "What to compute">:$kind);
  let results = (outs Res<AnyType, "", [KC_Element<"i1", "kind", ["eq", "ne"]>,
                                        KC_Element<"part of x", "kind", ["abs", "angle"]>,
                                        KC_Element<"y", "y", ["complex<f64>", "complex<f32>"]>]>:$result);
  let hasVerifier = 1;
}
