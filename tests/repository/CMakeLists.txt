kernelc_add_pytest(includes_test ARGUMENTS test_includes.py test_families.py)
kernelc_add_pytest(manual_test ARGUMENTS test_manual.py test_cluster.py
  ENVIRONMENT "CC=${CMAKE_C_COMPILER}" "CXX=${CMAKE_CXX_COMPILER}")
