// The classes with which the ops of a plan are declared. tools/generate/plan_ops.py turns the declarations into typed
// structs, the backends' tables and the reference. docs/internals/adding-an-op.md says how to add an op.
#ifndef KERNELC_PLAN_OP_TD
#define KERNELC_PLAN_OP_TD

// ---- Operands ----

// `shape` lists the axes, as "[batch, m, k]", and so fixes the rank. Axes with one name must have one size in every
// operand of a launch. An axis may also be a number, or `?` for any size. "[name...]" is a whole shape of any rank,
// and "" leaves both the rank and the sizes to the op's reader.
//
// `types` are the element types that it may have, as the IR spells them. An empty list allows any.
//
// The operand is there only if every condition in `when` holds. A condition is "attribute" (it is given, and is not
// 0), "attribute == value", "attribute != value", or "given" (the op has an operand in that place).
class Operand<string kind_, string name_, string shape_, string doc_, list<string> types_, list<string> when_> {
  string kind = kind_;
  string name = name_;
  string shape = shape_;
  string doc = doc_;
  list<string> types = types_;
  list<string> when = when_;
}

class Tensor<string name, string shape = "", string doc = "", list<string> types = [], list<string> when = []>
    : Operand<"TENSOR", name, shape, doc, types, when>;

// An intermediate whose layout is the plugin's own. Its shape is that of what it describes.
class Opaque<string name, string shape = "", string doc = "", list<string> when = []>
    : Operand<"OPAQUE", name, shape, doc, [], when>;

// Stands last in a list, for any number of operands that the op's fused expressions load or store.
def FusedOperands : Operand<"", "", "", "", [], []>;

defvar F64 = ["f64"];
defvar F32 = ["f32"];
defvar ComplexF64 = ["complex<f64>"];
defvar ComplexF32 = ["complex<f32>"];
defvar F64OrComplex = ["f64", "complex<f64>"];
defvar I32 = ["i32"];
defvar F32Or16Bit = ["f32", "f16", "bf16"];
defvar WideFloat = ["f64", "f32", "f16", "bf16"];
defvar Fp8 = ["f8E4M3FN", "f8E5M2"];
defvar ScaleTypes = ["f32", "f8E8M0FNU"];

// An integer that is known only at run time. One that is `optional` stands last, and is 0 if a launch lacks it.
class Parameter<string name_, string doc_, bit optional_ = false> {
  string name = name_;
  string doc = doc_;
  bit optional = optional_;
}

// ---- Attributes ----

// `since`, here and below, is the minor version of the plugin ABI that introduced a thing: 0 for release 0.1.0.
class Case<string name_, int since_ = 0> {
  string name = name_;
  int since = since_;
}

// The record's name is that of the C++ enum.
class EnumType<list<Case> cases_> {
  list<Case> cases = cases_;
}

// An attribute is required, unless it has a `default`, which is spelled as a string, or is `optional`.
class Attribute<string kind_, string name_, string doc_, string default_, bit optional_, int since_> {
  string kind = kind_;
  string name = name_;
  string member = name_;  // its name in the generated struct
  string doc = doc_;
  string default = default_;
  bit optional = optional_;
  int since = since_;
}

// `redefined` is the version that changed what a value of 1 means. Older plugins are sent only 0.
class Bool<string name, string doc, string default = "", int since = 0, int redefined = 0>
    : Attribute<"bool", name, doc, default, false, since> {
  int redefined_in = redefined;
}

defvar NoMin = -9223372036854775807;
defvar NoMax = 9223372036854775807;

class Int<string name, string doc, int min = NoMin, int max = NoMax, string default = "", bit optional = false,
          int since = 0>
    : Attribute<"integer", name, doc, default, optional, since> {
  int least = min;
  int most = max;
}

// `min` and `max` bound each entry.
class Ints<string name, string doc, int min = NoMin, int max = NoMax, bit optional = false, int since = 0>
    : Attribute<"integers", name, doc, "", optional, since> {
  int least = min;
  int most = max;
}

class Real<string name, string doc, string default = "", bit optional = false, int since = 0>
    : Attribute<"real", name, doc, default, optional, since>;

// `only` lists the cases that this attribute may spell, if not all. Its default need not be among them.
class Enum<string name, EnumType type_, string doc, list<string> only = [], string default = "", int since = 0>
    : Attribute<"enum", name, doc, default, false, since> {
  EnumType type = type_;
  list<string> allowed = only;
}

// The text of a fused expression. It has no member, since the op's reader parses it with backends::FusedExpr.
class Expr<string name, string doc, bit optional = false, int since = 0>
    : Attribute<"expression", name, doc, "", optional, since>;

// ---- Ops ----

// The record's name is that of the C++ struct.
class PlanOp<string name_, int since_ = 0> {
  string name = name_;
  int since = since_;
  string summary;
  string description = "";
  // Ops of a source program that are lowered to this one. kernelc's own plugins support every source op that some
  // plan op lists. "dialect.*" stands for all ops of a dialect.
  list<string> sources = [];
  list<Operand> inputs = [];
  list<Operand> outputs = [];
  list<Parameter> parameters = [];  // a launch's first parameters; those of fused expressions follow
  list<Attribute> attributes = [];
}

// The heading and the introduction of a folder's ops in the reference. Sections are sorted by `place`.
class Section<string title_, int place_> {
  string title = title_;
  int place = place_;
  string description = "";
}

#endif  // KERNELC_PLAN_OP_TD
