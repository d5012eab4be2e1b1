// A host that has only libkernelc.so: load_bundle FILE.kcb BACKEND
#include <fstream>
#include <iostream>
#include <kernelc/kernelc.hpp>
#include <sstream>

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  std::ostringstream bundle;
  bundle << std::ifstream(argv[1], std::ios::binary).rdbuf();
  const kernelc::Context context;
  const kernelc::Function function({context, bundle.str(), argv[1]}, kernelc::Device(context, argv[2]));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
