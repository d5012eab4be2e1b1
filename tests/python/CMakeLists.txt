kernelc_add_pytest(python_test IN_PROCESS ARGUMENTS test_builder.py test_calls.py test_functions.py test_devices.py
                   test_arrays.py test_sparse.py test_copies.py test_process.py test_upgrade.py test_complex.py
                   test_solves.py)
# PyTorch's own libraries are not built with the sanitizers.
if(NOT KERNELC_SANITIZE)
  kernelc_add_pytest(torch_test PYTHON "${KERNELC_TORCH_PYTHON}" ARGUMENTS
                     test_torch.py test_torch_arrays.py test_torch_convert.py test_torch_frozen.py
                     test_torch_graphs.py test_torch_sharding.py test_torch_threads.py)
  kernelc_add_pytest(torch_compile_test PYTHON "${KERNELC_TORCH_PYTHON}" ARGUMENTS compile)
  kernelc_add_pytest(opinfo_test LABEL heavy PYTHON "${KERNELC_TORCH_PYTHON}" ARGUMENTS compile/test_opinfo.py
                     ENVIRONMENT KERNELC_TEST_EXTENT=full)
  set_tests_properties(opinfo_test PROPERTIES TIMEOUT 7200)
endif()
kernelc_add_pytest(model_test LABEL heavy PYTHON "${KERNELC_TORCH_PYTHON}" ARGUMENTS -s test_model.py test_pretrained.py)
kernelc_add_pytest(wheel_test LABEL heavy ARGUMENTS test_wheel.py)
set_tests_properties(wheel_test PROPERTIES TIMEOUT 3600)
