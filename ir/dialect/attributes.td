// The kinds of attribute that ops declare. An op's attribute is required unless it is wrapped in KC_Default or
// OptionalAttr:
//
//     Arg<KC_Default<KC_Int, "-1">, "The axis to sort along">:$axis
//     Arg<OptionalAttr<KC_Ints>, "The axes to flip", [KC_Since<1>]>:$axes
//
// They store whatever the program wrote, and the op's schema checks it. Unlike the message of a TableGen
// constraint, the schema's can show the value and what is allowed.
#ifndef KERNELC_IR_ATTRIBUTES_TD
#define KERNELC_IR_ATTRIBUTES_TD

include "mlir/IR/OpBase.td"

// `demand` completes "NAME must be ...". `test` is a C++ expression of `value`, an mlir::Attribute.
class KC_Attr<string name, string demand, string test, string type, string reader> : Attr<CPred<"true">, demand> {
  // For the tools that read these files: "bool", "int", "real", "ints", "enum" or another name.
  string kind = name;
  string check = test;
  string caseTable = "{}";
  // The C++ value of a default, with $0 for its spelling.
  string literal = "$0";
  let storageType = "::mlir::Attribute";
  let returnType = type;
  let convertFromStorage = reader # "($_self)";
}

class KC_Default<KC_Attr attribute, string spelling>
    : DefaultValuedOptionalAttr<attribute, !subst("$0", spelling, attribute.literal)> {
  string written = spelling;
}

// An attribute whose default is one of the compiler's options, which the op's `apply_defaults` sets. Where the option
// doesn't apply, plugins are told `otherwise`.
class KC_Option<KC_Attr attribute, string otherwise, string flag> : OptionalAttr<attribute> {
  string fallback = otherwise;
  string option = flag;
}

// The minor version of the plugin ABI that introduced an attribute. Plugins are not told of such an attribute while
// it has its default.
class KC_Since<int minor> : OpVariableDecorator {
  int since = minor;
}

// For builders of IR: a result's default element type, or the operand that has it; "part of x" is the type of x's
// real part. With `when`, it holds only while
// that attribute, or that operand's element type, has one of the values. The first that holds counts, and with none
// it is the first operand's.
class KC_Element<string type, string when = "", list<string> among = []> : OpVariableDecorator {
  string element = type;
  string subject = when;
  list<string> values = among;
}
// For builders of IR: these index operands are a size for each `?` of the result.
def KC_GivesShape : OpVariableDecorator;

// For a trait or another record whose C++ is in a header of its own, which the generated header then includes.
class KC_DeclaredIn<string path> {
  string header = path;
}

// ---- Numbers ----

def KC_Bool : KC_Attr<"bool", "true or false", "is_flag(value)", "bool", "::kernelc::ir::flag_of"> {
  let constBuilderCall = "$_builder.getBoolAttr($0)";
}

class KC_RealThat<string demand, string test>
    : KC_Attr<"real", demand, "is_real(value) && " # test, "double", "::kernelc::ir::real_of"> {
  let constBuilderCall = "$_builder.getF64FloatAttr($0)";
}
def KC_Real : KC_RealThat<"a finite number", "true">;

class KC_IntThat<string demand, string range>
    : KC_Attr<"int", demand, "is_count(value, " # range # ")", "int64_t", "::kernelc::ir::count_of"> {
  let constBuilderCall = "$_builder.getI64IntegerAttr($0)";
}
def KC_Int : KC_IntThat<"a whole number", "INT64_MIN, INT64_MAX">;
class KC_IntIn<int least, int most> : KC_IntThat<"a whole number from " # least # " to " # most, least # ", " # most>;

class KC_IntsThat<string demand, string range>
    : KC_Attr<"ints", demand, "is_counts(value, " # range # ")", "::std::vector<int64_t>",
              "::kernelc::ir::counts_of"> {
  let constBuilderCall = "$_builder.getI64ArrayAttr($0)";
}
def KC_Ints : KC_IntsThat<"a list of whole numbers", "INT64_MIN, INT64_MAX">;

defvar KC_Flag = KC_Default<KC_Bool, "false">;
defvar KC_Multiplier = KC_Default<KC_Real, "1.0">;

// An attribute of any other form. The op's verifier checks it, and the op's `describe` passes it on.
class KC_OtherAttr<string name, string demand> : KC_Attr<name, demand, "true", "::mlir::Attribute", "::mlir::Attribute">;

// ---- Enums ----

class KC_Case<string text, string about = "", int minor = 0> {
  string spelling = text;
  string summary = about;
  int since = minor;
}

class KC_Listed<list<string> items> {
  defvar last = !sub(!size(items), 1);
  string text = !foldl("", !range(items), all, i,
                       all # !cond(!eq(i, 0): "", !eq(i, last): " or ", true: ", ") # "\"" # items[i] # "\"");
}

// Gives `enum class NAME { kFirstCase, ... }` in the generated header of the file that defines it. Programs write
// the cases as strings.
class KC_Enum<string name, list<KC_Case> allowed>
    : KC_Attr<"enum", KC_Listed<!foreach(each, allowed, each.spelling)>.text, "is_enum<" # name # ">(value)",
              "::kernelc::ir::" # name, "::kernelc::ir::enum_of<::kernelc::ir::" # name # ">"> {
  string enumName = name;
  list<KC_Case> cases = allowed;
  let caseTable = "k" # name # "Cases";
  let literal = "::kernelc::ir::enum_literal<::kernelc::ir::" # name # ">(\"$0\")";
  let constBuilderCall = "$_builder.getStringAttr(::kernelc::ir::spelling($0))";
}

#endif // KERNELC_IR_ATTRIBUTES_TD
