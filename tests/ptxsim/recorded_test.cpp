// Results recorded on real tensor cores by Khattak and Mikaitis, replayed through PTX and matched bit for bit.
#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "tests/ptxsim/formats.hpp"
#include "tests/ptxsim/rig.hpp"

namespace kernelc::ptxsim {
namespace {

struct Recording {
  std::string gpu;
  int sm;
  Format format;
};

struct RecordedCase {
  std::vector<uint8_t> a, b;
  uint32_t c, d;
};

std::vector<uint8_t> little_endian(const std::string& hex, size_t element_bytes) {
  std::vector<uint8_t> bytes(hex.size() / 2);
  for (size_t i = 0; i < bytes.size(); ++i)
    bytes[i ^ (element_bytes - 1)] = std::stoul(hex.substr(2 * i, 2), nullptr, 16);
  return bytes;
}

std::vector<RecordedCase> read_cases(const std::string& path, const Format& format) {
  std::vector<RecordedCase> cases;
  std::istringstream lines(read_file(path));
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with('#')) continue;
    std::string a, b;
    RecordedCase& one = cases.emplace_back();
    std::istringstream(line) >> a >> b >> std::hex >> one.c >> one.d;
    one.a = little_endian(a, format.bytes);
    one.b = little_endian(b, format.bytes);
  }
  return cases;
}

class Recorded : public testing::TestWithParam<Recording> {};

// Each case has a block, and a place in the block's product, to itself.
TEST_P(Recorded, MatchesBitForBit) {
  const auto& [gpu, sm, format] = GetParam();
  const char* shared = std::getenv("KERNELC_SHARED_DIR");
  const std::string path =
      std::string(shared == nullptr ? "" : shared) + "/data/tensor_core/" + gpu + "_" + format.name + ".txt";
  if (!std::filesystem::exists(path)) GTEST_SKIP() << "KERNELC_SHARED_DIR does not hold the recordings";
  const std::vector<RecordedCase> cases = read_cases(path, format);
  ASSERT_EQ(cases.size(), 1000);

  const bool by_wgmma = sm == 90 && format.bytes == 1;
  const size_t rows = by_wgmma ? 64 : 16;
  const size_t row_bytes = cases[0].a.size();
  std::vector<uint8_t> a(cases.size() * rows * row_bytes), b(cases.size() * 8 * row_bytes);
  std::vector<uint32_t> c(cases.size() * rows * 8);
  const auto row_of = [&](size_t i) { return i * rows + i / 8 % rows; };
  for (size_t i = 0; i < cases.size(); ++i) {
    std::ranges::copy(cases[i].a, &a[row_of(i) * row_bytes]);
    std::ranges::copy(cases[i].b, &b[(i * 8 + i % 8) * row_bytes]);
    c[row_of(i) * 8 + i % 8] = cases[i].c;
  }
  const Device device(sm);
  const Buffer result(c);
  const std::string kernel =
      (by_wgmma ? "wgmma_" : "") + format.name + "_" + std::to_string(row_bytes / format.bytes);
  check(
      Module(device.compile("mma.cu")).launch(kernel, {1000, by_wgmma ? 128U : 32U}, Buffer(a), Buffer(b), result));
  const auto d = result.read();
  for (size_t i = 0; i < cases.size(); ++i) ASSERT_EQ(d[row_of(i) * 8 + i % 8], cases[i].d) << "case " << i;
}

std::vector<Recording> all_recordings() {
  std::vector<Recording> recordings;
  for (const auto& [gpu, sm] : {std::pair("a100", 80), {"ada", 89}, {"h100", 90}, {"b200", 100}}) {
    for (const Format& format : {kF16, kBf16, kE4m3, kE5m2}) {
      if (sm > 80 || format.bytes == 2) recordings.push_back({gpu, sm, format});
    }
  }
  return recordings;
}

INSTANTIATE_TEST_SUITE_P(Gpus, Recorded, testing::ValuesIn(all_recordings()),
                         [](const auto& info) { return info.param.gpu + "_" + info.param.format.name; });

}  // namespace
}  // namespace kernelc::ptxsim
