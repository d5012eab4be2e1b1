// NumPy's .npz: a zip of .npy files.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tools/kernelc/formats/files/npy.hpp"
#include "tools/kernelc/formats/sink.hpp"

struct zip;

namespace kernelc::formats {

inline constexpr std::string_view kZipMagic = "PK";

// Unpacks only the members that are asked for.
class Npz {
 public:
  explicit Npz(Bytes file);

  const std::vector<std::string>& names() const { return names_; }
  // Those that are no .npy.
  const std::vector<std::string>& other_members() const { return other_members_; }
  bool holds(const std::string& name) const;
  Dense read(const std::string& name) const;
  std::string read_word(const std::string& name) const;
  Bytes read_other_member(const std::string& name) const;

 private:
  // `check` sees the member when only its header is unpacked.
  Bytes unpack(const std::string& name, std::string_view suffix, void (*check)(const Bytes&)) const;

  Bytes file_;
  std::shared_ptr<zip> archive_;
  std::vector<std::string> names_;
  std::vector<std::string> other_members_;
};

// Stored, as numpy.savez does. The same arrays give the same bytes.
void write_npz(std::span<const NamedDense> arrays, const Sink& sink);

// The file, with the arrays in place of any of their names. Its other members are copied as they are stored.
void update_npz(const Bytes& file, std::span<const NamedDense> arrays, const Sink& sink);

struct NpzMember {
  std::string name;
  NpyParts parts;
};

void write_npz_members(std::vector<NpzMember> members, const Sink& sink);

}  // namespace kernelc::formats
