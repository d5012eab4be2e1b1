// cublasLtMatmul on FP64: d = alpha·a·b + beta·c, with everything else in descriptors that cuBLASLt reads for us.
#include <kernelc/kernelc.hpp>

#include "bindings/blas/cublas/serve.hpp"

namespace kernelc::blas::cublas {
namespace {

constexpr const char* kName = "cublasLtMatmul";

class Descriptor {
 public:
  Descriptor(RealSymbol& getter, const void* caller, void* descriptor)
      : get_(getter.for_caller(caller).as<int(void*, int, void*, size_t, size_t*)>()), descriptor_(descriptor) {}

  // T must have the attribute's size. An older library lacks some attributes.
  template <class T>
  T read(int attribute, T otherwise) const {
    T value{};
    size_t written = 0;
    const bool is_read = get_ != nullptr && descriptor_ != nullptr &&
                         get_(descriptor_, attribute, &value, sizeof value, &written) == kSuccess;
    return is_read ? value : otherwise;
  }

 private:
  int (*get_)(void*, int, void*, size_t, size_t*);
  void* descriptor_;
};

// A matrix, with what its cublasLtMatrixLayout_t says.
struct Operand {
  Operand(const void* caller, const void* data, void* descriptor, Operation operation = Operation::kPlain) {
    enum Attribute { kType, kOrder, kRows, kColumns, kLeading, kBatches, kBatchStride, kPlaneOffset, kBatchMode };
    enum { kByColumns, kByRows };
    enum { kStrided, kListed };
    static constinit RealSymbol getter("cublasLtMatrixLayoutGetAttribute");
    const Descriptor layout(getter, caller, descriptor);
    width = width_of(layout.read<int32_t>(kType, -1));
    if (width == 0) return;
    const auto order = layout.read<int32_t>(kOrder, -1);
    const auto rows = layout.read<int64_t>(kRows, -1);
    const auto columns = layout.read<int64_t>(kColumns, -1);
    const auto leading = layout.read<int64_t>(kLeading, -1);
    const auto mode = layout.read<int32_t>(kBatchMode, kStrided);
    batches = layout.read<int32_t>(kBatches, 0);
    list = mode == kListed ? data : nullptr;
    is_legal = data != nullptr && rows >= 0 && columns >= 0 && leading >= (order == kByRows ? columns : rows);
    is_plain = (order == kByColumns || order == kByRows) && (mode == kStrided || mode == kListed) &&
               layout.read<int64_t>(kPlaneOffset, 0) == 0;
    matrix = {{.conjugate = width == 2 && operation == Operation::kAdjoint},
              static_cast<double*>(const_cast<void*>(data)),
              rows,
              columns,
              width * (order == kByRows ? leading : 1),
              width * (order == kByRows ? 1 : leading),
              width * layout.read<int64_t>(kBatchStride, 0)};
    if (operation != Operation::kPlain) matrix = matrix.transposed();
  }

  bool has_size(int64_t rows, int64_t columns) const { return matrix.rows == rows && matrix.columns == columns; }
  bool lies_as(const Operand& other) const {
    const Matrix& x = other.matrix;
    return list == other.list && matrix.row_stride == x.row_stride && matrix.column_stride == x.column_stride &&
           (batches == 1 || matrix.batch_stride == x.batch_stride);
  }

  int width = 0;
  int64_t batches = 0;
  Matrix matrix;
  const void* list = nullptr;
  bool is_legal = false;
  bool is_plain = false;  // by rows or by columns, with the parts of a complex entry side by side
};

// Of a cublasLtMatmulDesc_t.
enum MatmulAttribute {
  kComputeType,
  kScaleType,
  kPointerMode,
  kTransA,
  kTransB,
  kTransC,
  kFillMode,
  kEpilogue,
  // The pointers to the scales of a, b, c and d, and to d's largest magnitude.
  kFirstScale = 17,
  kLastScale = 21,
};

// What the descriptor asks for that kernelc lacks, or null.
const char* lacking_feature(const Descriptor& matmul, int width) {
  constexpr int kFull = 2;
  constexpr int kNoEpilogue = 1;
  if (matmul.read<int32_t>(kComputeType, -1) != kComputeF64) return kOtherComputeType;
  if (width_of(matmul.read<int32_t>(kScaleType, -1)) != width) return "its scalars are not of its matrices' type";
  if (matmul.read<int32_t>(kEpilogue, -1) != kNoEpilogue) return "it has an epilogue";
  const auto mode = matmul.read<int32_t>(kPointerMode, -1);
  if (mode != kScalarsOnHost && mode != kScalarsOnDevice) return "its alpha is a vector";
  if (matmul.read<int32_t>(kTransC, 0) != 0) return "it transposes c";
  if (matmul.read<int32_t>(kFillMode, kFull) != kFull) return "it has a fill mode";
  for (int attribute = kFirstScale; attribute <= kLastScale; ++attribute) {
    if (matmul.read<intptr_t>(attribute, 0) != 0) return "its matrices have scales";
  }
  return nullptr;
}

struct Described {
  const void* data;
  void* layout;
};

// What is illegal, is not on FP64, or has nothing to multiply, is left to cuBLASLt.
Outcome offer(const void* caller, void* descriptor, const void* alpha, const void* beta,
              const std::array<Described, 4>& given, void* stream) {
  static constinit RealSymbol getter("cublasLtMatmulDescGetAttribute");
  const Operand d(caller, given[3].data, given[3].layout);
  if (!d.is_legal || alpha == nullptr || beta == nullptr) return Outcome::kDeclined;
  const Descriptor matmul(getter, caller, descriptor);
  const std::optional<Operation> of_a = operation_of(matmul.read<int32_t>(kTransA, -1));
  const std::optional<Operation> of_b = operation_of(matmul.read<int32_t>(kTransB, -1));
  if (!of_a || !of_b) return Outcome::kDeclined;
  const Operand a(caller, given[0].data, given[0].layout, *of_a);
  const Operand b(caller, given[1].data, given[1].layout, *of_b);
  const Call call{.width = d.width,
                  .batches = d.batches,
                  .a = a.matrix,
                  .b = b.matrix,
                  .c = d.matrix,
                  .alpha = {static_cast<const double*>(alpha), d.width},
                  .beta = {static_cast<const double*>(beta), d.width},
                  .has_scalars_on_device = matmul.read<int32_t>(kPointerMode, -1) != kScalarsOnHost};
  const int64_t m = d.matrix.rows;
  const int64_t n = d.matrix.columns;
  const auto fits = [&](const Operand& x, int64_t rows, int64_t columns) {
    return x.is_legal && x.width == d.width && x.has_size(rows, columns);
  };
  if (!fits(a, m, a.matrix.columns) || !fits(b, a.matrix.columns, n) || !has_terms(call)) return Outcome::kDeclined;
  // The scalars can't be read before this has checked their type.
  if (const char* cause = lacking_feature(matmul, d.width)) return pass_on(kName, call, cause);
  if (has_zero_alpha(call)) return Outcome::kDeclined;

  const Operand c = call.reads_its_output() ? Operand(caller, given[2].data, given[2].layout) : d;
  if (!fits(c, m, n)) return pass_on(kName, call, "its c is missing, or doesn't fit its d");
  for (const Operand* x : {&a, &b, &c, &d}) {
    if (!x->is_plain) return pass_on(kName, call, "a matrix is tiled or planar");
    if (x->batches != d.batches) return pass_on(kName, call, "its batches differ in size");
  }
  const bool is_in_place = c.matrix.data == d.matrix.data;
  if (is_in_place && !c.lies_as(d)) return pass_on(kName, call, "its c and d share memory, but not a layout");
  return offer_staged(
      kName, call, {a.list, b.list, d.list, is_in_place ? std::nullopt : std::optional(c.matrix), c.list}, stream);
}

}  // namespace

// The algorithm and the workspace are for cuBLASLt's own kernels.
extern "C" KC_API int cublasLtMatmul(void* handle, void* descriptor, const void* alpha, const void* a,
                                     void* a_layout, const void* b, void* b_layout, const void* beta, const void* c,
                                     void* c_layout, void* d, void* d_layout, const void* algorithm,
                                     void* workspace, size_t workspace_bytes, void* stream) {
  static constinit RealSymbol symbol(kName);
  const void* const caller = __builtin_return_address(0);
  const auto offered = [&] {
    if (handle == nullptr) return Outcome::kDeclined;
    return offer(caller, descriptor, alpha, beta, {{{a, a_layout}, {b, b_layout}, {c, c_layout}, {d, d_layout}}},
                 stream);
  };
  return serve(symbol, caller, offered, handle, descriptor, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d,
               d_layout, algorithm, workspace, workspace_bytes, stream);
}

}  // namespace kernelc::blas::cublas
