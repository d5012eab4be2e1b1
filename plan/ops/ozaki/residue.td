include "plan/ops/fp64.td"

def : Section<"FP64 products by residues", 2> {
  let description = [{
    These six ops compute what `gemm` does, on low-precision units. They share seven attributes, which together are
    called the scheme. [Accuracy](../guide/accuracy.md) explains it.

    When the workspace is small, split and product run once for each slice of k, in order. A slice starts at a
    multiple of 256. Reconstruct writes only the entries that the guard accepts, and the fallback writes only the
    others, so `c` survives until it is read.

    Under a `complex` scheme the tensors are `complex<f64>`, as for a complex `gemm`, and every size counts complex
    entries. A row has one scale for both parts, and an entry is rejected with both parts.
  }];
}

def Units : EnumType<[Case<"int8">, Case<"fp8">]>;
def Prepared : EnumType<[Case<"neither">, Case<"a">, Case<"b">, Case<"alone">]>;

defvar Scheme = [
  Enum<"units", Units, "On which digits are multiplied">,
  Ints<"moduli", "Pairwise coprime", min = 2, max = 2047>,
  Ints<"radices", "For each modulus, the radix of its residues' digits, or 0 for a single digit", min = 0>,
  Int<"digit_limit", "Bounds the magnitude of a digit">,
  Enum<"accuracy", Accuracy, "">,
  Int<"bits", "0 unless the accuracy is `bits`", min = 0, max = 64>,
  Bool<"complex", "Whether the entries are complex. Every modulus then has a square root of -1", default = "0", since = 1>,
];

def Sampled : Bool<"sampled", "Whether a sample may choose to skip the residues", default = "0", since = 1>;

def ResidueAddend : Tensor<"c", "[batch, m, n]", Addend.doc, F64OrComplex, when = ["given"]>;

defvar Conjugates = [Bool<"conj_a", "Whether a is conjugated", default = "0", since = 1>,
                     Bool<"conj_b", "Whether b is conjugated", default = "0", since = 1>];

def FirstK : Parameter<"first_k", "Where the slice starts along k">;

class ResidueOp<string step> : PlanOp<"residue." # step> {
  let sources = ["kc.gemm"];
  let attributes = Scheme;
}

def ResidueSummarize : ResidueOp<"summarize"> {
  let summary = "Measures each row of an operand";
  let inputs = [Tensor<"x", "[batch, rows, k]", "a or b", F64OrComplex>];
  let outputs = [Opaque<"summary", "[batch, rows, k]">];
}

def ResidueScale : ResidueOp<"scale"> {
  let summary = "Chooses how many moduli to use, and a scale for each row";
  let description = [{
    It raises the counters `PRODUCTS` and `MODULI`.

    `prepared` is `"neither"` unless an operand is [bound](../guide/embedding.md#bound-factors). That operand is first
    scaled with `"alone"`, its summary given for both sides, and split for every modulus. Later calls scale with `"a"`
    or `"b"` and use those digits under another choice, so the layout of digits must not depend on the choice.

    With `sampled`, it may try the guard on a sample of the product's entries. If residues would then cost more than they
    save, it chooses no moduli: split and product do nothing, and reconstruct rejects every entry and adds to `SKIPPED`.
    The three costs are for one low-precision product, in units of the fallback's time for one multiply-add.
  }];
  let inputs = [
    Opaque<"a_summary", "[batch, m, k]">,
    Opaque<"b_summary", "[batch, n, k]">,
    Tensor<"a", "[batch, m, k]", "", F64OrComplex, when = ["sampled"]>,
    Tensor<"b", "[batch, n, k]", "", F64OrComplex, when = ["sampled"]>,
  ];
  let outputs = [Opaque<"choice", "[]">, Opaque<"a_scales", "[batch, m, k]">, Opaque<"b_scales", "[batch, n, k]">];
  let attributes = Scheme # [
    Enum<"prepared", Prepared, "Which operand is bound", default = "neither">,
    Sampled,
    Real<"split_cost", "Of splitting an entry of an operand", default = "0", since = 1>,
    Real<"product_cost", "Of a multiply-add", default = "0", since = 1>,
    Real<"rebuild_cost", "Of rebuilding an entry of the result", default = "0", since = 1>,
  ];
}

def ResidueSplit : ResidueOp<"split"> {
  let summary = "Splits a slice of an operand into digits";
  let inputs = [
    Tensor<"x", "[batch, rows, slice_k]", "A slice of a or b", F64OrComplex>,
    Opaque<"scales", "[batch, rows, k]">,
    Opaque<"choice", "[]">,
  ];
  let outputs = [Opaque<"digits", "[batch, rows, slice_k]">];
  let parameters = [FirstK];
  let attributes = Scheme # [Int<"side", "0 for a, 1 for b", min = 0, max = 1>,
                             Bool<"conj", "Whether the digits are those of x's conjugate", default = "0", since = 1>];
}

def ResidueProduct : ResidueOp<"product"> {
  let summary = "Multiplies the digits of a slice, for each modulus";
  let description = "A product whose `first_k` is 0 overwrites the residues, and a later one adds to them.";
  let inputs = [
    Opaque<"a_digits", "[batch, m, slice_k]">,
    Opaque<"b_digits", "[batch, n, slice_k]">,
    Opaque<"choice", "[]">,
  ];
  let outputs = [Opaque<"residues", "[batch, m, n]">];
  let parameters = [FirstK, Diagonal];
  let attributes = Scheme # [TriangleAttribute];
}

def ResidueReconstruct : ResidueOp<"reconstruct"> {
  let summary = "Rebuilds each entry from its residues, and marks those that the guard rejects";
  let description = "It adds to the counters `ENTRIES` and `REJECTED`.";
  let inputs = [
    Opaque<"residues", "[batch, m, n]">,
    Opaque<"a_scales", "[batch, m, k]">,
    Opaque<"b_scales", "[batch, n, k]">,
    Opaque<"choice", "[]">,
    ResidueAddend,
  ];
  let outputs = [Tensor<"out", "[batch, m, n]", "", F64OrComplex>, Opaque<"rejected", "[batch, m, n]">];
  let parameters = [Diagonal];
  let attributes = Scheme # AlphaAndBeta # [TriangleAttribute];
}

def ResidueFallback : ResidueOp<"fallback"> {
  let summary = "Computes the entries that the guard rejected";
  let inputs = [
    Tensor<"a", "[batch, m, k]", "", F64OrComplex>,
    Tensor<"b", "[batch, n, k]", "", F64OrComplex>,
    Opaque<"a_scales", "[batch, m, k]">,
    Opaque<"b_scales", "[batch, n, k]">,
    Opaque<"rejected", "[batch, m, n]">,
    Opaque<"choice", "[]", when = ["sampled"]>,
    ResidueAddend,
  ];
  let outputs = [Tensor<"out", "[batch, m, n]", "", F64OrComplex>];
  let parameters = [Diagonal];
  let attributes = Scheme # Conjugates # AlphaAndBeta # [Sampled, TriangleAttribute];
}
