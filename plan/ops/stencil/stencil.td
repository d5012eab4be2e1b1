include "plan/ops/fp64.td"

def : Section<"Stencils", 6>;

def Boundary : EnumType<[Case<"zero">, Case<"periodic">, Case<"keep">]>;

def Stencil : PlanOp<"stencil"> {
  let summary = "The sum of weights[p]·u[x + offsets[p]] at each point x";
  let description = "`epilogue` ranges over u's shape.";
  let sources = ["kc.stencil"];
  let inputs = [Tensor<"u", "[shape...]", "Of rank 1 to 3", ["f64", "f32"]>, FusedOperands];
  let outputs = [FusedOperands];
  let attributes = [
    Ints<"offsets", "One list for all taps", min = -2147483647, max = 0x7fffffff>,
    Ints<"weights", "The bits of doubles">,
    Enum<"boundary", Boundary, "">,
    MethodAttribute<>,
    SumEpilogue,
  ];
}
