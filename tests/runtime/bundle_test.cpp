// Saving programs, and refusing bundles that are damaged.
#include <kernelc/compiler.hpp>

#include "runtime/bundle/zip_archive.hpp"
#include "tests/runtime/support.hpp"

namespace kernelc::testing {
namespace {

class Bundles : public ::testing::Test {
 protected:
  std::string with_edit(const std::string& member, const std::string& from, const std::string& to) const {
    runtime::ZipReader reader(bundle_, 1 << 20);
    std::vector<std::pair<std::string, std::string>> members;
    for (const std::string name : {"manifest.json", "source.ir", "cpu/plan.json"}) {
      members.emplace_back(name, name == member ? replaced(reader.read(name), from, to) : reader.read(name));
    }
    return runtime::write_zip(members);
  }

  std::string refused(kc_error_code code, const std::string& bundle) const {
    return refusal(code, [&] { Function(Program(context_, bundle, "my.kcb"), Device(context_, "cpu")); });
  }

  Scratch scratch_;
  Context context_;
  std::string source_ = update_source("fp64 = \"int8\"", false);
  std::string bundle_ = compile(context_, {source_, "some/folder/model.ir", {"cpu"}}).save();
};

TEST_F(Bundles, OpenWholeAndSaveTheSameBytes) {
  const Program opened(context_, bundle_, "my.kcb");
  EXPECT_EQ(opened.text("cpu", "source"), source_);
  EXPECT_TRUE(opened.save() == bundle_);
  EXPECT_TRUE(compile(context_, {source_, "elsewhere/model.ir", {"cpu"}}).save() == bundle_);
}

TEST_F(Bundles, AChangedByteIsRefusedOrHarmless) {
  int refusals = 0;
  for (size_t place = 0; place < bundle_.size(); place += 3) {
    std::string damaged = bundle_;
    damaged[place] ^= 0x10;
    try {
      EXPECT_TRUE(Program(context_, damaged, "my.kcb").save() == bundle_) << "byte " << place;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr("my.kcb: the bundle is damaged"));
      ++refusals;
    }
  }
  EXPECT_GT(refusals, bundle_.size() / 4);
}

TEST_F(Bundles, FaultsNameTheBundleAndTheCause) {
  EXPECT_THAT(refused(KC_ERROR_INVALID_PROGRAM, bundle_.substr(0, 200)), HasSubstr("my.kcb"));
  EXPECT_THAT(refused(KC_ERROR_INVALID_PROGRAM, ""), HasSubstr("my.kcb"));
  EXPECT_THAT(refused(KC_ERROR_UNSUPPORTED, with_edit("manifest.json", "\"format\": 2", "\"format\": 99")),
              HasSubstr("my.kcb: it has bundle format 99"));
  EXPECT_THAT(refused(KC_ERROR_UNSUPPORTED, with_edit("cpu/plan.json", "256,255", "256,254")),
              AllOf(HasSubstr("my.kcb"), HasSubstr("modulus 254")));
}

TEST_F(Bundles, AnOlderOneIsSavedAsItIsUntilItIsUpgraded) {
  const std::string older = with_edit("manifest.json", "\"format\": 2", "\"format\": 1");
  const Program opened(context_, older, "my.kcb");
  EXPECT_TRUE(opened.save() == older);
  const Program upgraded = upgrade(context_, opened).value();
  EXPECT_TRUE(upgraded.save() == bundle_);
  EXPECT_FALSE(upgrade(context_, upgraded).has_value());
}

TEST_F(Bundles, ExpansionIsLimited) {
  const std::string bomb = runtime::write_zip({{"zeros", std::string(1 << 20, '\0')}});
  EXPECT_THROW(runtime::ZipReader(bomb, 1 << 19).read("zeros"), std::runtime_error);
}

}  // namespace
}  // namespace kernelc::testing
