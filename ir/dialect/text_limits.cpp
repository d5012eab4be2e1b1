#include "ir/dialect/text_limits.hpp"

#include <fmt/format.h>

#include <map>
#include <utility>

namespace kernelc::ir {
namespace {

// Hex constants don't count, since each costs the parser no more than its bytes.
constexpr size_t kMostTextMib = 64;
constexpr size_t kDeepestNesting = 64;
// Aliases nest too, and can double at each step. An alias weighs as many brackets as it expands to.
constexpr size_t kHeaviestAlias = 256;

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kWordCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_$.";
constexpr std::string_view kOpeners = "([{<";
constexpr std::string_view kClosers = ")]}>";

bool holds(std::string_view set, char character) { return set.find(character) != std::string_view::npos; }

size_t length_of_string(std::string_view text) {
  size_t end = 1;
  while (end < text.size() && text[end] != '"' && text[end] != '\n') end += text[end] == '\\' ? 2 : 1;
  return end + 1;
}

// A comment, a string, an arrow, a word with its sigil, or one character.
std::string_view first_token(std::string_view text) {
  if (text.starts_with("//")) return text.substr(0, text.find_first_of("\r\n"));
  if (text.starts_with("->")) return text.substr(0, 2);
  if (text[0] == '"') return text.substr(0, length_of_string(text));
  const bool sigil = holds("!#%^", text[0]);
  if (!sigil && text[0] != '@' && !holds(kWordCharacters, text[0])) return text.substr(0, 1);
  size_t end = 1;
  while (end < text.size() && (holds(kWordCharacters, text[end]) || (sigil && text[end] == '-'))) ++end;
  return text.substr(0, end);
}

// The digits before the exponent of a number such as 1e-3 or 2E6, which MLIR reads as an integer and a word.
std::string_view pointless_mantissa(std::string_view token) {
  const size_t exponent = token.find_first_not_of(kDigits);
  if (exponent == 0 || exponent == std::string_view::npos || !holds("eE", token[exponent])) return {};
  return token.substr(0, exponent);
}

class Scanner {
 public:
  // What is wrong with the token, or nothing.
  std::string read(std::string_view token) {
    if (token.starts_with("//") || holds(" \t\r\n", token[0])) return "";
    const std::string_view previous = std::exchange(previous_, token);
    if (open_.empty()) follow_definitions(previous, token);
    if (holds(kOpeners, token[0])) return open(token[0]);
    if (!open_.empty() && token[0] == kClosers[kOpeners.find(open_.back())]) open_.pop_back();
    if (const auto alias = weights_.find(token); alias != weights_.end()) return weigh(alias->second);
    if (token == "affine_map" || token == "affine_set") return fmt::format("no op of kernelc takes an {}", token);
    if (const std::string_view mantissa = pointless_mantissa(token); !mantissa.empty()) {
      return fmt::format("a number with an exponent needs a decimal point: write {}.0 before the e", mantissa);
    }
    return "";
  }

 private:
  void follow_definitions(std::string_view previous, std::string_view token) {
    if (token == "=" && (previous.starts_with('!') || previous.starts_with('#'))) defining_ = &weights_[previous];
    if (token == "module" || token.find("func.func") != std::string_view::npos) defining_ = nullptr;
  }

  std::string open(char bracket) {
    open_.push_back(bracket);
    if (open_.size() > kDeepestNesting) return fmt::format("brackets nest more than {} deep", kDeepestNesting);
    return weigh(1);
  }

  std::string weigh(size_t brackets) {
    if (defining_ == nullptr) return "";
    *defining_ += brackets;
    return *defining_ > kHeaviestAlias ? fmt::format("an alias expands to more than {} brackets", kHeaviestAlias)
                                       : "";
  }

  std::string open_;
  std::string_view previous_;
  std::map<std::string_view, size_t> weights_;
  size_t* defining_ = nullptr;  // the weight of the alias whose definition is being read
};

}  // namespace

std::optional<TextFault> find_text_fault(std::string_view text) {
  if (const size_t nul = text.find('\0'); nul != std::string_view::npos) {
    return TextFault{nul, "the file holds a NUL byte, as binary and UTF-16 files do; IR is UTF-8 text"};
  }
  Scanner scanner;
  size_t counted = 0;
  for (size_t offset = 0; offset < text.size();) {
    const std::string_view token = first_token(text.substr(offset));
    if (!token.starts_with("\"0x")) counted += token.size();
    if (counted > kMostTextMib << 20) {
      return TextFault{
          offset,
          fmt::format(
              "the file is past the limit of {} MiB on IR; write large constants in hex, or pass them as arguments",
              kMostTextMib)};
    }
    if (std::string message = scanner.read(token); !message.empty()) return TextFault{offset, std::move(message)};
    offset += token.size();
  }
  return std::nullopt;
}

}  // namespace kernelc::ir
