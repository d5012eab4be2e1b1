include "plan/ops/fp64.td"

def : Section<"Convolution and pooling", 8> {
  let description = [{
    These ops have three spatial axes, and one that a program lacks has size 1. The channels are the last axis, but the
    strides may be any. Along a spatial axis, tap t of the result at position p reads x at
    p·stride + t·dilation − padding. The result's sizes are parameters, so any number of positions may lie past x's end.

    `epilogue` ranges over [batch, depth, height, width, channels of the result]. It is handed f64 if x is f64, and
    otherwise f32.
  }];
}

defvar WindowAttributes = [
  Ints<"taps", "The window's size along each spatial axis", min = 1, max = 0x7fffffff>,
  Ints<"strides", "Likewise", min = 1, max = 0x7fffffff>,
  Ints<"dilations", "Likewise", min = 1, max = 0x7fffffff>,
  Ints<"padding", "Before x, likewise", min = 0, max = 0x7fffffff>,
];

defvar ResultSizes = [
  Parameter<"depth", "Of the result">,
  Parameter<"height", "Likewise">,
  Parameter<"width", "Likewise">,
];

def Conv : PlanOp<"conv", 1> {
  let summary = "The sum of x·w over each window's taps and each group's channels";
  let description = [{
    x is 0 outside its bounds. It has `groups`·`group_channels` channels, and the result has `groups`·`group_filters`.
    With no channels, every sum is 0.
  }];
  let sources = ["kc.conv"];
  let inputs = [
    Tensor<"x", "[batch, ?, ?, ?, channels]", "", WideFloat>,
    Tensor<"w", "[filters, ?, ?, ?, ?]", "[filters, taps..., `group_channels`], of x's type", WideFloat>,
    FusedOperands,
  ];
  let outputs = [FusedOperands];
  let parameters = ResultSizes;
  let attributes = WindowAttributes # [
    Int<"groups", "Each group's filters read only its channels", min = 1, max = 0x7fffffff>,
    Int<"group_channels", "", min = 0, max = 0x7fffffff>,
    Int<"group_filters", "", min = 0, max = 0x7fffffff>,
    SumEpilogue,
  ];
}

def PoolKind : EnumType<[Case<"max">, Case<"sum">, Case<"average">]>;

def Pool : PlanOp<"pool", 1> {
  let summary = "The maximum, sum or average of each channel over each window";
  let description = [{
    Taps outside x are left out. A maximum is NaN if any tap is, and −infinity if there is none. An average is the sum
    divided by the number of taps that count, and 0 if none does.
  }];
  let sources = ["kc.pool"];
  let inputs = [Tensor<"x", "[batch, ?, ?, ?, channels]", "", WideFloat>, FusedOperands];
  let outputs = [FusedOperands];
  let parameters = ResultSizes;
  let attributes = WindowAttributes # [
    Enum<"kind", PoolKind, "">,
    Ints<"counted_padding",
         "Taps within `padding` before x, or within this much after it, count too. Without it only those within x do",
         min = 0, max = 0x7fffffff, optional = true>,
    SumEpilogue,
  ];
}
