kernelc_add_pytest(python_test IN_PROCESS ARGUMENTS test_calls.py test_functions.py test_devices.py)
kernelc_add_pytest(torch_test LABEL heavy PYTHON "${KERNELC_TORCH_PYTHON}" ARGUMENTS -s test_torch.py test_model.py)
kernelc_add_pytest(wheel_test LABEL heavy ARGUMENTS test_wheel.py)
set_tests_properties(wheel_test PROPERTIES TIMEOUT 3600)
