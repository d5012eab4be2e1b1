// The .npz files of scipy.sparse.save_npz: csr, csc, coo, bsr and dia.
#pragma once

#include "tools/kernelc/formats/files/npz.hpp"
#include "tools/kernelc/formats/pattern.hpp"

namespace kernelc::formats {

bool is_scipy_sparse(const Npz& archive);

Sparse read_scipy_sparse(const Npz& archive);

// As CSR, or with heads as COO of rank 3. SciPy has no 16-bit floats, so those become f32.
void write_scipy_sparse(const Pattern& pattern, const Dense& values, const Sink& sink);

}  // namespace kernelc::formats
