// What the ops that sum in f64 share.
#ifndef KERNELC_FP64_TD
#define KERNELC_FP64_TD

include "plan/ops/plan_op.td"

// docs/guide/accuracy.md states each contract.
def Accuracy : EnumType<[Case<"standard">, Case<"exact">, Case<"bits">, Case<"normwise", 1>]>;

// The units on which f64 products are summed.
def Method : EnumType<[Case<"native">, Case<"int8">, Case<"fp8">, Case<"int64">]>;

class MethodAttribute<list<string> only = []>
    : Enum<"method", Method,
           "How f64 products are summed; narrower types are always `native`. A launch by any other method raises "
           "the counter `PRODUCTS`, and adds to `ENTRIES` and `REJECTED`",
           only>;

def SumEpilogue : Expr<"epilogue", "It is handed each result, in the type of the sums">;

defvar AlphaAndBeta = [Real<"alpha", "Multiplies the product">, Real<"beta", "Multiplies `c`">];

def Triangle : EnumType<[Case<"full">, Case<"lower">, Case<"upper">]>;

def TriangleAttribute
    : Enum<"triangle", Triangle,
           "The entries that are computed: `lower` has those with column ≤ row + `diagonal`, and `upper` those with "
           "column ≥ row + `diagonal`. The others are neither written nor counted, and the guard rejects none",
           default = "full", since = 1>;
def Diagonal : Parameter<"diagonal", "The edge of the `triangle`. There only if that is not `full`", true>;

def Addend : Tensor<"c", "[batch, m, n]", "There only if `beta` is not 0. It may be the same memory as `out`", F64,
                    when = ["given"]>;

#endif  // KERNELC_FP64_TD
