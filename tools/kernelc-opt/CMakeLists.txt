add_executable(kernelc-opt main.cpp)
target_link_libraries(kernelc-opt PRIVATE kernelc_ir)
