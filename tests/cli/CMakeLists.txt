kernelc_add_test(cli_formats_test
  SOURCES conversion_test.cpp files_test.cpp
  LIBRARIES kernelc_formats kernelc_numerics)
kernelc_add_test(cli_check_test SOURCES check_test.cpp LIBRARIES kernelc_check kernelc_formats)

kernelc_add_pytest(cli_commands)
