#include "runtime/bundle/bundle.hpp"

#include "plan/json.hpp"
#include "plan/json_forms.hpp"
#include "plan/validate.hpp"
#include "runtime/bundle/zip_archive.hpp"
#include "runtime/error.hpp"

namespace kernelc::runtime {
namespace {

using plan::Json;

constexpr uint64_t kLargestBundle = uint64_t{1} << 30;
constexpr uint64_t kLargestManifest = uint64_t{16} << 20;
constexpr uint64_t kLargestPlan = uint64_t{256} << 20;
constexpr const char* kManifest = "manifest.json";
constexpr const char* kSource = "source.ir";

std::string plan_member(const std::string& architecture) { return architecture + "/plan.json"; }
std::string file_member(const std::string& architecture, const std::string& name) {
  return fmt::format("{}/files/{}", architecture, name);
}
std::string blob_member(const std::string& name) { return fmt::format("constants/{}.bin", name); }

plan::Plan read_plan(std::string_view text, const std::string& architecture, const plan::Blobs& blobs) {
  auto stored = plan::from_text<plan::Plan>(text);
  if (stored.architecture != architecture) throw std::runtime_error("a plan is for another architecture");
  stored.blobs = blobs;
  plan::validate(stored);
  return stored;
}

CompiledTarget read_target(ZipReader& archive, const Json& listed, int format, const plan::Blobs& blobs) {
  const auto architecture = listed.at("architecture").get<std::string>();
  CompiledTarget target{listed.at("plugin"), {architecture}};
  target.kernel_interface = listed.value("kernel_interface", "");
  std::string text = archive.read(plan_member(architecture), kLargestPlan);
  try {
    target.plan = read_plan(text, architecture, blobs);
  } catch (const std::runtime_error& problem) {
    if (format == kBundleFormat) throw;
    target.plan_fault = problem.what();
  }
  if (format != kBundleFormat) target.stored_plan = std::move(text);
  for (const std::string& name : listed.at("files").get<std::vector<std::string>>()) {
    target.files.push_back({name, archive.read(file_member(architecture, name))});
  }
  return target;
}

Program read_program(std::string_view bytes, const std::string& label) {
  ZipReader archive(bytes, kLargestBundle);
  const Json manifest = plan::parse_json(archive.read(kManifest, kLargestManifest));
  const Json& format = manifest.at("format");
  if (!format.is_number_integer() || format < 1 || format > kBundleFormat) {
    fail(KC_ERROR_UNSUPPORTED, "{}: it has bundle format {}, from {}, but kernelc {} reads formats 1 to {}", label,
         format.dump(), manifest.value("producer", "an unknown producer"), kc_version(), kBundleFormat);
  }
  Program program{label, manifest.at("producer"), manifest.at("source_name"), archive.read(kSource),
                  manifest.at("options")};
  program.format = format;
  plan::Blobs blobs;
  for (const std::string& name : manifest.value("constants", std::vector<std::string>()))
    blobs[name] = std::make_shared<const std::string>(archive.read(blob_member(name)));
  for (const Json& listed : manifest.at("targets"))
    program.targets.push_back(read_target(archive, listed, program.format, blobs));
  return program;
}

// Refuses to write a bundle that the reader's limits would reject.
void require_readable(const std::string& label, const std::vector<std::pair<std::string, std::string>>& members) {
  const auto require_within = [&](const std::string& what, uint64_t bytes, uint64_t limit) {
    if (bytes > limit)
      fail(KC_ERROR_UNSUPPORTED, "{}: {} would take {}, and the limit is {}", label, what, size_text(bytes),
           size_text(limit));
  };
  uint64_t total = 0;
  for (const auto& [name, bytes] : members) {
    if (name == kManifest) require_within(name, bytes.size(), kLargestManifest);
    if (name.ends_with(plan_member(""))) require_within(name, bytes.size(), kLargestPlan);
    total += bytes.size();
  }
  require_within("its bundle", total, kLargestBundle);
}

}  // namespace

std::string write_bundle(const Program& program) {
  program.require_files();
  std::vector<std::pair<std::string, std::string>> members{{kManifest, ""}, {kSource, program.source}};
  Json targets = Json::array();
  plan::Blobs blobs;
  for (const CompiledTarget& target : program.targets) {
    const std::string& architecture = target.plan.architecture;
    members.emplace_back(plan_member(architecture), program.text(architecture, "plan"));
    blobs.insert(target.plan.blobs.begin(), target.plan.blobs.end());
    Json names = Json::array();
    for (const CompiledTarget::File& file : target.files) {
      members.emplace_back(file_member(architecture, file.name), file.bytes);
      names.push_back(file.name);
    }
    targets.push_back({{"architecture", architecture}, {"plugin", target.plugin}, {"files", names}});
    if (!target.kernel_interface.empty()) targets.back()["kernel_interface"] = target.kernel_interface;
  }
  Json manifest{{"format", program.format},
                {"producer", program.producer},
                {"source_name", program.source_name},
                {"options", program.options},
                {"targets", targets}};
  for (const auto& [name, bytes] : blobs) {
    members.emplace_back(blob_member(name), *bytes);
    manifest["constants"].push_back(name);
  }
  members.front().second = plan::dump_json(manifest);
  require_readable(program.label, members);
  return write_zip(members);
}

Program read_bundle(std::string_view bytes, const std::string& label) {
  try {
    return read_program(bytes, label);
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& problem) {
    fail(KC_ERROR_INVALID_PROGRAM, "{}: the bundle is damaged, cut short or not kernelc's: {}", label,
         problem.what());
  }
}

}  // namespace kernelc::runtime
