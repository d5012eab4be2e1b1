#include "ir/dialect/locations.hpp"

#include <fmt/format.h>
#include <llvm/Support/JSON.h>
#include <llvm/Support/Path.h>
#include <mlir/IR/BuiltinAttributes.h>

#include <algorithm>
#include <utility>

namespace kernelc::ir {
namespace {

using mlir::Location;

// A front end may give a whole stack of calls, and a message has room for the first few.
constexpr int kMostParts = 4;

Location without_fallback(Location location) {
  const auto mark = mlir::dyn_cast<mlir::OpaqueLoc>(location);
  return mark ? mark.getFallbackLocation() : location;
}

struct Layers {
  explicit Layers(Location location) {
    location = without_fallback(location);
    if (const auto piece = mlir::dyn_cast<mlir::NameLoc>(location)) {
      written_name = piece.getName();
      location = piece.getChildLoc();
    }
    while (const auto fused = mlir::dyn_cast<mlir::FusedLoc>(location)) {
      given = mlir::dyn_cast_if_present<mlir::LocationAttr>(fused.getMetadata());
      location = fused.getLocations().front();
    }
    place = mlir::dyn_cast<mlir::FileLineColRange>(location);
  }

  mlir::FileLineColRange place;
  mlir::LocationAttr given;
  mlir::StringAttr written_name;
};

Location with_given(Location place, mlir::LocationAttr given) {
  return mlir::FusedLoc::get(place.getContext(), llvm::ArrayRef(place), given);
}

std::string joined(std::string first, std::string_view separator, std::string second) {
  if (first.empty() || second.empty()) return first.empty() ? second : first;
  return fmt::format("{}{}{}", first, separator, second);
}

class Printer {
 public:
  explicit Printer(bool with_folders) : with_folders_(with_folders) {}

  std::string text_of(Location location) {
    const Layers layers(location);
    std::string place = layers.place ? file_text(layers.place) : "<unknown>";
    std::string given = layers.given ? given_text(layers.given) : "";
    if (given.empty()) return place;
    // A message is one line of valid text, whatever the names hold.
    std::ranges::replace_if(given, [](unsigned char byte) { return byte < ' ' || byte == 0x7F; }, '?');
    if (!llvm::json::isUTF8(given)) given = llvm::json::fixUTF8(given);
    return fmt::format("{} (from {}{})", place, given, parts_ > kMostParts ? ", ..." : "");
  }

 private:
  std::string file_text(mlir::FileLineColRange place) const {
    const llvm::StringRef file = place.getFilename();
    const std::string line =
        fmt::format("{}:{}", (with_folders_ ? file : llvm::sys::path::filename(file)).str(), place.getStartLine());
    return place.getStartColumn() == 0 ? line : fmt::format("{}:{}", line, place.getStartColumn());
  }

  std::string counted(std::string part) { return ++parts_ > kMostParts ? "" : std::move(part); }

  std::string given_text(Location location) {
    if (parts_ > kMostParts) return "";
    if (const auto file = mlir::dyn_cast<mlir::FileLineColRange>(location)) return counted(file_text(file));
    if (const auto named = mlir::dyn_cast<mlir::NameLoc>(location)) {
      std::string child = given_text(named.getChildLoc());
      return child.empty() ? counted(named.getName().str())
                           : joined(named.getName().str(), " at ", std::move(child));
    }
    if (const auto call = mlir::dyn_cast<mlir::CallSiteLoc>(location)) {
      std::string callee = given_text(call.getCallee());
      return joined(std::move(callee), ", called from ", given_text(call.getCaller()));
    }
    std::string text;
    if (const auto fused = mlir::dyn_cast<mlir::FusedLoc>(location)) {
      for (const Location each : fused.getLocations()) text = joined(std::move(text), " and ", given_text(each));
    }
    return text;
  }

  bool with_folders_;
  int parts_ = 0;
};

}  // namespace

Location located_at(mlir::FileLineColLoc place, Location given) {
  const auto file = mlir::dyn_cast<mlir::FileLineColLoc>(given);
  if (mlir::isa<mlir::UnknownLoc>(given) || (file && file.getFilename() == place.getFilename())) return place;
  return with_given(place, given);
}

Location inlined_at(Location inner, Location call) {
  const Layers own(inner);
  const mlir::LocationAttr caller = Layers(call).given;
  if (!caller || !own.place) return inner;
  return with_given(own.place, own.given ? mlir::CallSiteLoc::get(own.given, caller) : caller);
}

Location location_of_pieces(mlir::Operation* op) {
  const Location location = without_fallback(op->getLoc());
  return mlir::isa<mlir::NameLoc>(location) ? location
                                            : mlir::NameLoc::get(op->getName().getIdentifier(), location);
}

Location noting_decomposition(mlir::Operation* op) {
  const Layers layers(op->getLoc());
  if (!layers.place) return location_of_pieces(op);
  const auto note = mlir::StringAttr::get(op->getContext(), "the decomposition of " + op->getName().getStringRef());
  const mlir::NameLoc given = layers.given ? mlir::NameLoc::get(note, layers.given) : mlir::NameLoc::get(note);
  return mlir::NameLoc::get(mlir::StringAttr::get(op->getContext(), written_name(op)),
                            with_given(layers.place, given));
}

llvm::StringRef written_name(mlir::Operation* op) {
  const mlir::StringAttr name = Layers(op->getLoc()).written_name;
  return name ? name.getValue() : op->getName().getStringRef();
}

std::string place_of(Location location) { return Printer(/*with_folders=*/true).text_of(location); }

std::string short_place_of(mlir::Operation* op) { return Printer(/*with_folders=*/false).text_of(op->getLoc()); }

}  // namespace kernelc::ir
