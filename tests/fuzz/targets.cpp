// libFuzzer's entry, for the parser that the variable FUZZ_TARGET names. An input must be read, or refused in the
// parser's own way.
#include <cstdlib>
#include <cstring>
#include <map>

#include "plan/json.hpp"
#include "plan/validate.hpp"
#include "runtime/api/describe.hpp"
#include "runtime/bundle/bundle.hpp"
#include "runtime/bundle/zip_archive.hpp"
#include "runtime/error.hpp"
#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/formats/files/scipy_sparse.hpp"
#include "tools/kernelc/formats/gzip.hpp"
#include "tools/kernelc/formats/input.hpp"

namespace kernelc {
namespace {

using formats::Bytes;
using formats::Dtype;

// A sparse shape may be as large as it likes, and an argument of it would fill the fuzzer's memory.
void use_as_argument(const formats::Array& array) {
  const formats::Shape& shape = std::visit([](const auto& held) { return held.shape; }, array);
  if (std::ranges::any_of(shape, [](int64_t size) { return size > 100; })) return;
  const formats::Input input{"input", array, true};
  as_tensor(input, Dtype::kBF16, 2);
  as_sparse(input, Dtype::kF32, shape.size() == 3 ? 3 : 2);
  as_tensor(input, Dtype::kI32, 1);
}

void read_npz(const Bytes& file) {
  const formats::Npz archive(file);
  if (is_scipy_sparse(archive)) return use_as_argument(read_scipy_sparse(archive));
  for (const std::string& name : archive.names()) use_as_argument(archive.read(name));
}

// The members follow one another, so that a change to one isn't stopped by the zip's checksum.
void read_sparse_members(const Bytes& file) {
  std::vector<std::pair<std::string, std::string>> members;
  std::string_view rest = file.text();
  for (const std::string name : {"format", "shape", "data", "indices", "indptr"}) {
    const std::string_view member = rest.substr(0, rest.find(formats::kNpyMagic, 1));
    rest.remove_prefix(member.size());
    members.emplace_back(name + ".npy", member);
  }
  for (const auto& [name, like] :
       {std::pair("row.npy", 3), {"col.npy", 4}, {"offsets.npy", 3}, {"coords.npy", 3}}) {
    if (name != std::string_view("coords.npy") || members[4].second.empty())
      members.emplace_back(name, std::string(members[like].second));
  }
  const auto archive = std::make_shared<std::string>(runtime::write_zip(members));
  read_npz({{archive, archive->data()}, archive->size()});
}

void read_safetensors(const Bytes& file) {
  if (!formats::is_safetensors(file.text())) return;
  const formats::Safetensors tensors(file);
  update_safetensors(file, {}, [](std::string_view) {});
  for (const std::string& name : tensors.names()) use_as_argument(tensors.read(name));
}

void read_manifest(const Bytes& file) {
  static const std::string kPlan = plan::to_text(plan::Plan{plan::kCpu});
  const std::string bundle = runtime::write_zip({{"manifest.json", std::string(file.text())},
                                                 {"source.ir", ""},
                                                 {"cpu/plan.json", kPlan},
                                                 {"cpu/files/a", ""}});
  try {
    describe(runtime::read_bundle(bundle, "fuzzed.kcb"));
  } catch (const Error& error) {
    throw formats::Fault("{}", error.what());
  }
}

void read_plan(const Bytes& file) {
  plan::Plan plan;
  try {
    plan = plan::from_text<plan::Plan>(file.text());
    validate(plan);
  } catch (const std::runtime_error& error) {
    throw formats::Fault("{}", error.what());
  }
  for (const plan::Function& function : plan.functions) runtime::describe(function);
  const std::string text = to_text(plan);
  if (to_text(plan::from_text<plan::Plan>(text)) != text) std::abort();
}

const std::map<std::string_view, void (*)(const Bytes&)> kTargets{
    {"npy", [](const Bytes& file) { use_as_argument(read_npy(file)); }},
    {"npz", read_npz},
    {"scipy", read_sparse_members},
    {"safetensors", read_safetensors},
    {"mtx", [](const Bytes& file) { use_as_argument(formats::read_matrix_market(file.text(), "", [](auto&) {})); }},
    {"gzip", [](const Bytes& file) { formats::gunzip(file); }},
    {"index", [](const Bytes& file) { formats::read_shard_index(file.text(), "index.json"); }},
    {"manifest", read_manifest},
    {"plan", read_plan},
};

}  // namespace
}  // namespace kernelc

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace kernelc;
  static const auto target = kTargets.at(std::getenv("FUZZ_TARGET"));
  try {
    target({{std::shared_ptr<char>(), reinterpret_cast<char*>(const_cast<uint8_t*>(data))}, size});
  } catch (const formats::Fault&) {
    return 0;
  }
  return 0;
}
