// The readers on odd and damaged bytes, and the replacing of outputs. test_inputs.py has the files that NumPy
// writes.
#include <fcntl.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "runtime/bundle/pending_file.hpp"
#include "tests/cli/arrays.hpp"
#include "tools/kernelc/formats/files/npy.hpp"
#include "tools/kernelc/formats/input.hpp"
#include "tools/kernelc/formats/output.hpp"
#include "tools/kernelc/formats/output_files.hpp"

static bool has_unnamed_files = true;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker gives these names.
extern "C" int __real_open(const char* path, int flags, mode_t mode);
extern "C" int __wrap_open(const char* path, int flags, mode_t mode) {
  if (has_unnamed_files || (flags & O_TMPFILE) != O_TMPFILE) return __real_open(path, flags, mode);
  errno = EOPNOTSUPP;
  return -1;
}
// NOLINTEND(bugprone-reserved-identifier)

namespace kernelc::formats {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

class Files : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "kernelc-XXXXXX";
    folder_ = mkdtemp(pattern.data());
  }
  void TearDown() override {
    has_unnamed_files = true;
    fs::remove_all(folder_);
  }

  std::string path(const std::string& name) const { return folder_ / name; }
  std::string written(const std::string& name, std::string_view content) const {
    std::ofstream(path(name), std::ios::binary) << content;
    return path(name);
  }
  std::string content(const std::string& name) const { return std::string(read_file(path(name)).text()); }
  ptrdiff_t file_count() const { return std::distance(fs::directory_iterator(folder_), {}); }

  Input read(const std::string& name, std::string_view bytes) {
    return read_input(written(name, bytes), 0, [&](const std::string& warning) { warnings_.push_back(warning); });
  }
  Dense matrix(const std::string& text) {
    return as_tensor(read("m.mtx", "%%MatrixMarket " + text), Dtype::kF64, 2);
  }

  std::vector<std::string> warnings_;

 private:
  fs::path folder_;
};

std::string encoded(const std::string& name, const Dense& array) {
  std::string bytes;
  output_format(name).write(std::vector<NamedDense>{{"x", array}}, [&](std::string_view part) { bytes += part; });
  return bytes;
}

OutputFiles::Writer text(const std::string& content) {
  return [content](const Sink& sink) { sink(content); };
}

TEST_F(Files, MatrixMarketForms) {
  const std::vector<std::pair<std::string, std::vector<double>>> forms{
      {"matrix array real general\n2 2\n1\n2\n3\n4\n", {1, 3, 2, 4}},
      {"matrix array integer symmetric\n2 2\n1\n2\n3\n", {1, 2, 2, 3}},
      {"matrix array real skew-symmetric\n2 2\n7\n", {0, -7, 7, 0}},
      {"matrix coordinate real symmetric\n2 2 2\n1 2 5\n2 2 1", {0, 5, 5, 1}},
      {"matrix coordinate real hermitian\r2 2 1\r2 1 5\r", {0, 5, 5, 0}},
      {"matrix coordinate integer skew-symmetric\n2 2 2\n2 1 5\n1 1 0\n", {0, -5, 5, 0}},
      {"matrix coordinate pattern general\n2 2 2\n2 1\n\n% why not\n1 2 % here too\n", {0, 1, 1, 0}},
      {"matrix coordinate unsigned-integer general\n1 1 1\n1 1 18446744073709551615\n", {0x1p64}},
      {"matrix coordinate real general\n1.0 2.0 1.0\n1.0e+00 2.0e+00 2.5e+00\n", {0, 2.5}},
      {"vector coordinate real general\n3 1\n2 8\n", {0, 8, 0}},
      {"vector array double general\n2\n4\n5\n", {4, 5}},
      {"matrix array real general\n0 3\n", {}}};
  for (const auto& [form, values] : forms) EXPECT_EQ(values_of(matrix(form)), values) << form;
  EXPECT_THAT(warnings_, testing::IsEmpty());
}

TEST_F(Files, MatrixMarketFaultsNameTheLineAndTheCause) {
  const std::string general = "matrix coordinate real general\n";
  const std::vector<std::pair<std::string, std::string>> faults{
      {"matrix coordinate complex general\n2 2 1\n1 1 1\n", "m.mtx:3: expected ROW COLUMN REAL IMAGINARY"},
      {"matrix sparse real general\n", "m.mtx:1: the banner has 'sparse'"},
      {general + "2 2\n", "m.mtx:2: expected ROWS COLUMNS ENTRIES"},
      {general + "2 2 1\r\n\r\n0 1 1\r\n", "m.mtx:4: row 0 is outside 1 to 2; indices count from 1"},
      {general + "2 2 1\n1 3 1\n", "column 3 is outside"},
      {general + "2 2 1\n1 1 1,5\n", "decimal point"},
      {general + "2\u00A02 1\n", "no-break space"},
      {general + "2 2 1\n1 1 1 0\n", "expected ROW COLUMN VALUE"},
      {general + "2 2 1\n1 1 1\n2 2 1\n", "m.mtx:4: '2 2 1' follows the last"},
      {general + "2 2 999999999999999999\n1 1 1\n", "has 1 of 999999999999999999 entries"},
      {general + "100000000 100000000 0\n",
       "not enough memory for a dense 100000000x100000000xf64: it takes 71.1 PiB"},
      {"matrix array real general\n100000000 100000000\n1\n", "cut short"},
      {"matrix array real general\n2 2\n1 2\n3 4\n", "one value a line"},
      {"matrix array real symmetric\n2 3\n", "2x3 is not square"},
      {"matrix coordinate integer general\n1 1 1\n1 1 1.5\n", "'1.5' is not a 64-bit integer"},
      {"matrix coordinate integer general\n1 1 2\n1 1 9223372036854775807\n1 1 1\n", "add up to more"},
      {"matrix coordinate real symmetric\n2 2 2\n2 1 1\n1 2 1\n", "both (1, 2) and (2, 1)"},
      {"matrix coordinate real skew-symmetric\n2 2 1\n2 2 1\n", "zero diagonal"}};
  for (const auto& fault : faults) EXPECT_THAT(fault_of([&] { matrix(fault.first); }), HasSubstr(fault.second));
}

TEST_F(Files, ValuesInAPatternAreIgnoredAloud) {
  EXPECT_THAT(values_of(matrix("matrix coordinate pattern general\n1 2 2\n1 1 3\n1 2 4\n")), ElementsAre(1, 1));
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("m.mtx:3: the banner says pattern")));
}

TEST_F(Files, SparseEntriesAreSortedAndAddedUpAndZerosStay) {
  const Input input = read("m",
                           "%%MatrixMarket matrix coordinate real general\n9000000000000 3 4\n"
                           "2 1 1\n1 3 0\n2 1 0.5\n1 2 4\n");
  const auto& sparse = std::get<Sparse>(input.array);
  EXPECT_THAT(sparse.positions, ElementsAre(Position{0, 1}, Position{0, 2}, Position{1, 0}));
  EXPECT_THAT(values_of(sparse.values), ElementsAre(4, 0, 1.5));
}

TEST_F(Files, AColumnOfAMatrixFileServesAsAVector) {
  const Input column = read("m", "%%MatrixMarket matrix array real general\n2 1\n4\n5\n");
  EXPECT_THAT(as_tensor(column, Dtype::kF32, 1).shape, ElementsAre(2));
}

TEST_F(Files, WhatIsWrittenIsReadBackAndNoCutOrDamageCrashes) {
  const Dense array = array_of({2, 3}, {0.1, -2, 1e-320, 4, 1e300, 6});
  for (const std::string name : {"x.npy", "x.npz", "x.safetensors", "x.mtx"}) {
    const std::string bytes = encoded(name, array);
    const auto load = [&](std::string_view stored) { return as_tensor(read(name, stored), Dtype::kF64, 2); };
    EXPECT_EQ(load(bytes).shape, array.shape);
    EXPECT_EQ(values_of(load(bytes)), values_of(array));
    // Text may lack its last newline.
    for (size_t at = 0; at + 1 < bytes.size(); ++at) {
      EXPECT_THAT(fault_of([&] { load(bytes.substr(0, at)); }), HasSubstr(name)) << at;
      std::string damaged = bytes;
      damaged[at] = static_cast<char>(~damaged[at]);
      EXPECT_THAT(fault_of([&] { load(damaged); }), testing::AnyOf("no fault", HasSubstr(name))) << at;
    }
  }
}

TEST_F(Files, AChangedByteInAnNpzIsFound) {
  std::string bytes = encoded("x.npz", array_of({1}, {1.0}));
  bytes[bytes.find("\xF0\x3F")] = 0;
  EXPECT_THAT(fault_of([&] { read("x.npz", bytes); }), HasSubstr("x.npy is damaged"));
}

TEST_F(Files, AnNpyThatClaimsAHugeShapeIsCutShort) {
  const std::string header = npy_parts({Dtype::kF64, {1 << 29, 1 << 29}, {}}).header;
  EXPECT_THAT(fault_of([&] { read("x.npy", header); }), HasSubstr("cut short"));
}

TEST_F(Files, AFailedWriterLeavesEveryFileAsItWas) {
  OutputFiles files({});
  files.add(written("a", "old"), text("new"));
  files.add(path("b"), [](const Sink&) { throw Fault("no room"); });
  EXPECT_THAT(fault_of([&] { files.commit(); }), HasSubstr("b: no room"));
  EXPECT_EQ(content("a"), "old");
  EXPECT_EQ(file_count(), 1);
}

TEST_F(Files, AFailedRenameUndoesTheOthers) {
  OutputFiles files({});
  files.add(written("a", "old"), text("new"));
  files.add(path("b"), text("new"));
  files.add(path("c"), text("new"));
  fs::create_directory(path("c"));
  EXPECT_THAT(fault_of([&] { files.commit(); }), HasSubstr("c: cannot write"));
  EXPECT_EQ(content("a"), "old");
  EXPECT_EQ(file_count(), 2);
}

TEST_F(Files, AnInterruptWhileWritingEndsTheProcessAndLeavesNoTrace) {
  OutputFiles files({});
  files.add(written("a", "old"), [](const Sink& sink) {
    sink("half");
    std::raise(SIGINT);
  });
  const auto interrupted = [&] {
    std::signal(SIGINT, SIG_DFL);
    files.commit();
  };
  EXPECT_EXIT(interrupted(), testing::KilledBySignal(SIGINT), "");
  EXPECT_EQ(content("a"), "old");
  EXPECT_EQ(file_count(), 1);
}

void write_half_and_die(const Sink& sink) {
  sink("half");
  std::raise(SIGKILL);
}

TEST_F(Files, AKilledWriterLeavesNoTrace) {
  OutputFiles files({});
  files.add(written("a", "old"), text("new"));
  files.add(path("b"), write_half_and_die);
  EXPECT_EXIT(files.commit(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(content("a"), "old");
  EXPECT_EQ(file_count(), 1);
}

TEST_F(Files, WithNoUnnamedFilesTheNextWriterRemovesWhatAKilledOneLeft) {
  has_unnamed_files = false;
  OutputFiles killed({});
  killed.add(written("a", "old"), write_half_and_die);
  EXPECT_EXIT(killed.commit(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(content("a"), "old");
  EXPECT_EQ(file_count(), 2);
  OutputFiles next({});
  next.add(path("a"), text("new"));
  next.commit();
  EXPECT_EQ(content("a"), "new");
  EXPECT_EQ(file_count(), 1);
}

TEST_F(Files, ALiveWritersFileIsLeftAlone) {
  has_unnamed_files = false;
  runtime::PendingFile slow(path("a"), ".new");
  ASSERT_EQ(write(slow.descriptor(), "slow", 4), 4);
  OutputFiles quick({});
  quick.add(path("a"), text("quick"));
  quick.commit();
  EXPECT_EQ(content("a"), "quick");
  slow.publish();
  EXPECT_EQ(content("a"), "slow");
  EXPECT_EQ(file_count(), 1);
}

TEST_F(Files, LinksAndPermissionsAreKept) {
  fs::permissions(written("private", "old"), fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("private", path("link"));
  fs::create_symlink("absent", path("dangling"));
  OutputFiles files({});
  files.add(path("link"), text("one"));
  files.add(path("dangling"), text("two"));
  EXPECT_THAT(fault_of([&] { files.add(path("private"), text("")); }), HasSubstr("two outputs"));
  files.commit();
  EXPECT_EQ(content("private") + content("absent"), "onetwo");
  EXPECT_TRUE(fs::is_symlink(path("link")) && fs::is_symlink(path("dangling")));
  EXPECT_EQ(fs::status(path("private")).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

}  // namespace
}  // namespace kernelc::formats
