#include "plugins/toml_table.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <stdexcept>

namespace kernelc::plugins {
namespace {

const toml::table& table_in(const std::shared_ptr<const void>& held) {
  return *static_cast<const toml::table*>(held.get());
}

std::string place_of(const toml::source_region& region) {
  const std::string file = region.path ? *region.path : "";
  return region.begin.line == 0 ? file : fmt::format("{}:{}", file, region.begin.line);
}

template <class Parse>
std::shared_ptr<const void> parsed_by(const Parse& parse) {
  try {
    return std::make_shared<const toml::table>(parse());
  } catch (const toml::parse_error& error) {
    throw std::runtime_error(fmt::format("{}: {}", place_of(error.source()), error.description()));
  }
}

template <class T>
constexpr std::string_view kDescription = "a list of tables";
template <>
constexpr std::string_view kDescription<bool> = "true or false";
template <>
constexpr std::string_view kDescription<int64_t> = "a whole number";
template <>
constexpr std::string_view kDescription<double> = "a number";
template <>
constexpr std::string_view kDescription<std::string> = "a string";
template <>
constexpr std::string_view kDescription<TomlTable> = "a table";
template <>
constexpr std::string_view kDescription<std::vector<std::string>> = "a list of strings";

}  // namespace

TomlTable TomlTable::read(const std::filesystem::path& file) {
  return TomlTable(parsed_by([&] { return toml::parse_file(file.string()); }));
}

TomlTable TomlTable::parse(std::string_view text, const std::string& name) {
  return TomlTable(parsed_by([&] { return toml::parse(text, std::string_view(name)); }));
}

template <class T>
std::optional<T> TomlTable::find(std::string_view key) const {
  const toml::node* node = table_in(table_).get(key);
  if (node == nullptr) return std::nullopt;
  const auto require = [&](bool fits) {
    if (!fits) fail(key, fmt::format("must be {}", kDescription<T>));
  };
  const auto convert = [&]<class Item>(const toml::node& item) -> Item {
    if constexpr (std::is_same_v<Item, TomlTable>) {
      require(item.is_table());
      return TomlTable({table_, item.as_table()});
    } else {
      const std::optional<Item> value =
          std::is_same_v<Item, double> ? item.value<Item>() : item.value_exact<Item>();
      require(value.has_value());
      return *value;
    }
  };
  if constexpr (std::is_same_v<T, std::vector<std::string>> || std::is_same_v<T, std::vector<TomlTable>>) {
    require(node->is_array());
    T items;
    for (const toml::node& item : *node->as_array()) {
      items.push_back(convert.template operator()<typename T::value_type>(item));
    }
    return items;
  } else {
    return convert.template operator()<T>(*node);
  }
}

template std::optional<bool> TomlTable::find(std::string_view) const;
template std::optional<int64_t> TomlTable::find(std::string_view) const;
template std::optional<double> TomlTable::find(std::string_view) const;
template std::optional<std::string> TomlTable::find(std::string_view) const;
template std::optional<TomlTable> TomlTable::find(std::string_view) const;
template std::optional<std::vector<std::string>> TomlTable::find(std::string_view) const;
template std::optional<std::vector<TomlTable>> TomlTable::find(std::string_view) const;

bool TomlTable::has(std::string_view key) const { return table_in(table_).contains(key); }

void TomlTable::allow_only(std::initializer_list<std::string_view> keys) const {
  for (const auto& [key, value] : table_in(table_)) {
    if (std::ranges::find(keys, key.str()) == keys.end()) {
      fail(key.str(), fmt::format("is unknown; the keys here are {}", fmt::join(keys.begin(), keys.end(), ", ")));
    }
  }
}

void TomlTable::fail(std::string_view key, std::string_view problem) const {
  const toml::table& table = table_in(table_);
  const toml::node* node = table.get(key);
  throw std::runtime_error(
      fmt::format("{}: '{}' {}", place_of(node != nullptr ? node->source() : table.source()), key, problem));
}

}  // namespace kernelc::plugins
