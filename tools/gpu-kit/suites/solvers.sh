# Stencils, SpMV, thin products, reductions and loops.
tests() { python_tests tests 150 -k "$(selection heat)" "$kit"/tests/ops/*/test_{stencil,spmv,thin,reduce,loops,solver_examples}.py; }
acceptance() { acceptance_tests 70 reductions_at_the_edges test_solvers.py; }
sanitizer() { sanitize_acceptance 50 test_solvers.py 'emulated_stencil or exact_conjugate'; }
benchmarks() { race_pytorch 165 gpu_solvers.py; }
