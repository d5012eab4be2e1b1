find_package(rapidcheck REQUIRED)

kernelc_add_test(numerics_test
  SOURCES arithmetic_test.cpp method_test.cpp running_sum_test.cpp scheme_test.cpp
  LIBRARIES kernelc_numerics kernelc_test_reference rapidcheck)
# The method's tests run whole products through scalar code.
kernelc_file_options(-O2 method_test.cpp)
