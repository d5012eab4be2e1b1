// The runtime's small parts, each alone.
#include <random>
#include <set>
#include <thread>

#include "runtime/bundle/cache.hpp"
#include "runtime/config/device_table.hpp"
#include "runtime/memory/arena.hpp"
#include "runtime/memory/layout.hpp"
#include "tests/runtime/support.hpp"

namespace kernelc::testing {
namespace {

using namespace runtime;

std::multiset<intptr_t> bytes_of(const kc_operand& x) {
  const int size = x.element == KC_ELEMENT_F64 ? 8 : 2;
  std::multiset<intptr_t> bytes;
  for (int64_t i = 0; i < x.shape[0]; ++i) {
    for (int64_t j = 0; j < x.shape[1]; ++j) {
      const intptr_t first = reinterpret_cast<intptr_t>(x.data) + (i * x.strides[0] + j * x.strides[1]) * size;
      for (int byte = 0; byte < size; ++byte) bytes.insert(first + byte);
    }
  }
  return bytes;
}

TEST(Layout, OverlapAgreesWithListingEveryByte) {
  std::mt19937 engine(1);  // NOLINT(bugprone-random-generator-seed): a test must repeat
  const auto draw = [&](int least, int most) { return std::uniform_int_distribution(least, most)(engine); };
  const auto any_tensor = [&] {
    return kc_operand{.element = draw(0, 1) == 0 ? KC_ELEMENT_F64 : KC_ELEMENT_F16,
                      .rank = 2,
                      .shape = {draw(0, 4), draw(1, 4)},
                      .strides = {draw(-9, 9), draw(-9, 9)},
                      .data = reinterpret_cast<void*>(4096 + intptr_t{8} * draw(0, 30))};
  };
  int overlapping = 0;
  for (int round = 0; round < 5000; ++round) {
    const kc_operand a = any_tensor();
    const kc_operand b = any_tensor();
    const auto in_a = bytes_of(a);
    const bool shared = std::ranges::any_of(bytes_of(b), [&](intptr_t byte) { return in_a.contains(byte); });
    ASSERT_EQ(overlaps(a, b), shared) << "round " << round;
    ASSERT_TRUE(overlaps_itself(a) || std::ranges::adjacent_find(in_a) == in_a.end()) << "round " << round;
    overlapping += shared ? 1 : 0;
  }
  EXPECT_GT(overlapping, 500);
}

TEST(Layout, BlocksOfOneLargeMatrixAreApart) {
  constexpr int64_t kOrder = 1 << 24;
  const auto block = [](int64_t first_column, int64_t columns) {
    return kc_operand{.element = KC_ELEMENT_F64,
                      .rank = 2,
                      .shape = {kOrder, columns},
                      .strides = {kOrder, 1},
                      .data = reinterpret_cast<void*>(4096 + 8 * first_column)};
  };
  EXPECT_FALSE(overlaps(block(0, 64), block(64, kOrder - 64)));
  EXPECT_TRUE(overlaps(block(0, 65), block(64, kOrder - 64)));
}

TEST(Arena, ReusesRoomThatIsGivenBack) {
  Arena arena;
  const size_t first = arena.take(1000);
  EXPECT_EQ(arena.take(1), 1024);
  arena.give_back(first);
  EXPECT_EQ(arena.take(2000), 1280);
  EXPECT_EQ(arena.take(512), 0);
  EXPECT_EQ(arena.peak(), 1280 + 2048);
}

TEST(Cache, DamageIsAMissAndTheNextWriteHealsIt) {
  const Scratch scratch;
  const Cache cache(scratch.folder() / "new/cache");
  const std::string value("a\n\0b", 4);
  EXPECT_EQ(cache.get("key"), std::nullopt);
  cache.put("key", value);
  EXPECT_EQ(cache.get("key"), value);
  EXPECT_EQ(cache.get("other"), std::nullopt);
  const std::filesystem::directory_entry entry = cache.files().at(0);
  std::filesystem::resize_file(entry, entry.file_size() - 1);
  EXPECT_EQ(cache.get("key"), std::nullopt);
  cache.put("key", value);
  EXPECT_EQ(cache.get("key"), value);
}

TEST(Cache, ReadersNeverSeeHalfAnEntry) {
  const Scratch scratch;
  const Cache cache(scratch.folder());
  const std::string value(100000, 'x');
  cache.put("key", value);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int round = 0; round < 20; ++round) {
        cache.put("key", value);
        EXPECT_TRUE(cache.get("key") == value);
      }
    });
  }
  threads.clear();
  EXPECT_EQ(cache.files().size(), 1);
}

TEST(DeviceTable, FindsDevicesByTheNamesThatPeopleAndDriversUse) {
  const DeviceTable table(std::nullopt);
  for (const char* name : {"a100", "rtx3090", "RTX 4090", "l40s", "H100", "h200", "b200", "B300", "rtx-5090"}) {
    EXPECT_FALSE(table.named(name).projection);
  }
  EXPECT_TRUE(table.named("rubin").projection);
  EXPECT_EQ(table.named("h100").specs.at("int8"), 1979e12);
  EXPECT_EQ(table.matching("NVIDIA GH200 480GB", "sm_90")->name, "H200");
  EXPECT_EQ(table.matching("NVIDIA RTX A1000", "sm_86"), nullptr);
  EXPECT_EQ(table.nearest({"sm_121", "sm_120"}).name, "RTX 5090");
  EXPECT_THAT(refusal(KC_ERROR_INVALID_CALL, [&] { table.named("h1000"); }),
              AllOf(HasSubstr("h1000"), HasSubstr("B300")));
}

}  // namespace
}  // namespace kernelc::testing
