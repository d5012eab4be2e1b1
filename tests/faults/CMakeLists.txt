if(KERNELC_HAS_CUDA)
  kernelc_add_test_library(old_driver old_driver.c)
  target_compile_definitions(old_driver PRIVATE SIMULATOR="$<TARGET_FILE:ptxsim>")
  target_link_libraries(old_driver PRIVATE ${CMAKE_DL_LIBS})
endif()

kernelc_add_pytest(faults_of_the_machine IN_PROCESS ARGUMENTS test_cache.py test_devices.py test_fork.py test_interrupt.py)
kernelc_add_pytest(faults_of_input ARGUMENTS test_limits.py test_names.py)
kernelc_add_pytest(large_tensors IN_PROCESS LABEL heavy ARGUMENTS test_large.py)
