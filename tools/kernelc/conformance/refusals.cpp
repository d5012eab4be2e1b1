#include "tools/kernelc/conformance/refusals.hpp"

#include <algorithm>
#include <cstring>
#include <kernelc/elements.hpp>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>

#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/formats/files/npz.hpp"

namespace kernelc::conformance {
namespace {

using formats::Fault;
using Json = nlohmann::json;

// No release has a type of this name, so it stands for one that is past the table.
constexpr const char* kLaterType = "later_type";

// A load request, made from a plan's JSON. It borrows the texts in the ops.
class LoadRequest {
 public:
  explicit LoadRequest(const Json& ops) {
    for (const Json& op : ops) {
      const std::vector<const kc_attribute*>& attributes = add_attributes(op);
      const std::vector<const kc_operand_type*>& inputs = add_types(op, "inputs");
      const std::vector<const kc_operand_type*>& outputs = add_types(op, "outputs");
      ops_.push_back(keep(kc_op{sizeof(kc_op), text_of(op.at("name")), attributes.data(), attributes.size(),
                                inputs.data(), inputs.size(), outputs.data(), outputs.size()}));
    }
  }

  void add_file(const std::string& name, const formats::Bytes& bytes) {
    files_.push_back(keep(kc_file{sizeof(kc_file), name.c_str(), bytes.data.get(), bytes.size}));
  }

  kc_load_request view(const std::string& architecture) const {
    return {sizeof(kc_load_request), architecture.c_str(), ops_.data(), ops_.size(), files_.data(), files_.size()};
  }

 private:
  static const char* text_of(const Json& text) { return text.get_ref<const std::string&>().c_str(); }

  template <class T>
  T* keep(T value) {
    auto held = std::make_shared<T>(std::move(value));
    kept_.push_back(held);
    return held.get();
  }

  const std::vector<const kc_attribute*>& add_attributes(const Json& op) {
    auto& list = *keep(std::vector<const kc_attribute*>());
    if (!op.contains("attributes")) return list;
    for (const auto& [name, value] : op.at("attributes").get_ref<const Json::object_t&>()) {
      kc_attribute attribute{.size = sizeof attribute, .name = name.c_str()};
      if (value.is_number_integer()) {
        attribute.integer = value;
      } else if (value.is_string()) {
        attribute.kind = KC_ATTRIBUTE_TEXT;
        attribute.text = text_of(value);
      } else if (value.is_array()) {
        const auto* integers = keep(value.get<std::vector<int64_t>>());
        attribute.kind = KC_ATTRIBUTE_INTEGERS;
        attribute.integers = integers->data();
        attribute.integer_count = integers->size();
      } else {
        attribute.kind = KC_ATTRIBUTE_REAL;
        attribute.real = value;
      }
      list.push_back(keep(attribute));
    }
    return list;
  }

  const std::vector<const kc_operand_type*>& add_types(const Json& op, const char* side) {
    constexpr std::array<std::string_view, 4> kKinds{"tensor", "opaque", "scalar", "sparse"};
    auto& list = *keep(std::vector<const kc_operand_type*>());
    for (const Json& type : op.value(side, Json::array())) {
      const auto kind = std::ranges::find(kKinds, text_of(type.at(0))) - kKinds.begin();
      const kc_element_info* element = element_named(text_of(type.at(1)));
      list.push_back(keep(kc_operand_type{
          sizeof(kc_operand_type), static_cast<kc_operand_kind>(kind),
          element != nullptr ? element->element : static_cast<kc_element>(kElements.size()), type.at(2)}));
    }
    return list;
  }

  std::vector<std::shared_ptr<void>> kept_;
  std::vector<const kc_op*> ops_;
  std::vector<const kc_file*> files_;
};

// What a bundle holds for the plugin: the ops that are not CPU fallbacks, and the compiled files.
struct StoredTarget {
  StoredTarget(const std::string& bundle, const std::string& architecture) {
    const formats::Bytes bytes = formats::allocate(bundle.size(), "a bundle");
    std::memcpy(bytes.data.get(), bundle.data(), bundle.size());
    const formats::Npz archive(bytes);
    const Json plan = Json::parse(archive.read_other_member(architecture + "/plan.json").text());
    for (const Json& op : plan.value("ops", Json::array())) {
      if (op.value("handover", Json()).is_null()) ops.push_back(op);
    }
    const std::string folder = architecture + "/files/";
    for (const std::string& member : archive.other_members()) {
      if (member.starts_with(folder))
        files.emplace_back(member.substr(folder.size()), archive.read_other_member(member));
    }
  }

  Json ops = Json::array();
  std::vector<std::pair<std::string, formats::Bytes>> files;
};

// A device of the plugin, opened without the runtime.
class BareDevice {
 public:
  BareDevice(const kc_plugin& table, const std::string& simulator, const std::string& architecture)
      : table_(table), architecture_(architecture) {
    static constexpr kc_host kSilentHost{
        .size = sizeof(kc_host),
        .log = [](void*, kc_plugin_log_level, const char*) {},
        .cache_get = [](void*, const void*, size_t, kc_bytes_sink, void*) { return 0; },
        .cache_put = [](void*, const void*, size_t, const void*, size_t) {},
        .thread_limit = [](void*) { return 0; }};
    kc_device_request request{sizeof request, &kSilentHost, simulator.empty() ? nullptr : simulator.c_str()};
    const kc_device_visitor choose = [](void* user, const kc_device_info* device) {
      auto& self = *static_cast<BareDevice*>(user);
      if (!self.ordinal_ && device->architecture_count > 0 && device->architectures[0] == self.architecture_)
        self.ordinal_ = device->ordinal;
    };
    kc_message why{};
    if (table.list_devices(&request, choose, this, &why) != KC_PLUGIN_OK || !ordinal_)
      throw Fault("it lists no {} device a second time: {}", architecture, why.text);
    request.ordinal = *ordinal_;
    if (table.open_device(&request, &device_, &why) != KC_PLUGIN_OK)
      throw Fault("it can't open its device a second time: {}", why.text);
  }

  BareDevice(const BareDevice&) = delete;
  BareDevice& operator=(const BareDevice&) = delete;
  ~BareDevice() { table_.close_device(device_); }

  kc_plugin_status try_load(const Json& ops, const StoredTarget& target, kc_message& why) const {
    LoadRequest request(ops);
    for (const auto& [name, bytes] : target.files) request.add_file(name, bytes);
    const kc_load_request view = request.view(architecture_);
    kc_plugin_module* module = nullptr;
    const kc_plugin_status status = table_.load(device_, &view, &module, &why);
    if (status == KC_PLUGIN_OK) table_.unload(module);
    return status;
  }

 private:
  const kc_plugin& table_;
  std::string architecture_;
  std::optional<int32_t> ordinal_;
  kc_plugin_device* device_ = nullptr;
};

struct Alteration {
  std::string description;
  Json op;
};

// The op as a later release might send it.
std::vector<Alteration> alterations_of(const Json& op) {
  std::vector<Alteration> all;
  const auto add = [&](const std::string& what) -> Json& {
    return all.emplace_back(Alteration{fmt::format("{} with {}", op.at("name").get<std::string>(), what), op}).op;
  };
  add("an unknown attribute")["attributes"]["later_attribute"] = 1;
  const Json attributes = op.value("attributes", Json::object());
  for (const auto& [name, value] : attributes.get_ref<const Json::object_t&>()) {
    if (!value.is_string()) continue;
    const auto& text = value.get_ref<const std::string&>();
    const bool is_fused_expr = text.find(' ') != std::string::npos;
    if (is_fused_expr) {
      add("an unknown opcode in " + name)["attributes"][name] = text + "; later_opcode f32 %0";
      add("an unknown element type in " + name)["attributes"][name] = text + "; const " + kLaterType + " 0";
    } else {
      add("an unknown value of " + name)["attributes"][name] = "later_value";
    }
  }
  Json all_later = op;
  for (const char* side : {"inputs", "outputs"}) {
    const Json types = op.value(side, Json::array());
    for (size_t index = 0; index < types.size(); ++index) {
      if (types[index].at(1) == "none") continue;
      add(fmt::format("an unknown element type for {}[{}]", side, index))[side][index][1] = kLaterType;
      all_later[side][index][1] = kLaterType;
    }
  }
  if (all_later != op) add("an unknown element type for every operand") = all_later;
  return all;
}

}  // namespace

void require_refusal(kc_plugin_status status, const kc_message& why, std::string_view asked) {
  if (status != KC_PLUGIN_UNSUPPORTED) throw Fault("it must answer KC_PLUGIN_UNSUPPORTED to {}", asked);
  if (why.text[0] == '\0') throw Fault("it gives no reason for refusing {}", asked);
}

size_t check_refusals(const kc_plugin& table, const std::string& simulator, const std::string& architecture,
                      std::span<const std::string> bundles) {
  const BareDevice device(table, simulator, architecture);
  std::set<std::string> asked;
  for (const std::string& bundle : bundles) {
    const StoredTarget target(bundle, architecture);
    const size_t asked_before = asked.size();
    for (size_t index = 0; index < target.ops.size(); ++index) {
      for (Alteration& alteration : alterations_of(target.ops[index])) {
        if (!asked.insert(alteration.description).second) continue;
        Json ops = target.ops;
        ops[index] = std::move(alteration.op);
        kc_message why{};
        require_refusal(device.try_load(ops, target, why), why, "a load of " + alteration.description);
      }
    }
    // The refusals mean nothing unless the plan loads as it is.
    kc_message why{};
    if (asked.size() > asked_before && device.try_load(target.ops, target, why) != KC_PLUGIN_OK)
      throw Fault("it refuses a plan that it loaded before: {}", why.text);
  }
  return asked.size();
}

}  // namespace kernelc::conformance
