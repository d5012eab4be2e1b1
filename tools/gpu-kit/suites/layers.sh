# Narrow products, scaling, element-wise work, norms and attention.
others='sparse or experts or stencil or spmv or test_thin or test_reduce or test_loops or solver or _cuda.py'
others+=' or test_triangle or complex or dense_solves or convolution'
tests() { python_tests tests 170 -k "$(selection test_identity) and not ($others)" "$kit/tests/ops" --ignore "$kit/tests/ops/ozaki"; }
acceptance() { acceptance_tests 70 quantize_bit_for_bit test_low_precision.py; }
sanitizer() { sanitize_acceptance 50 test_low_precision.py 'encoder_layer or window_and_sinks'; }
benchmarks() { race_pytorch 165 gpu_layers.py; }
