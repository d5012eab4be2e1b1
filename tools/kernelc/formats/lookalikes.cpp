// Telling foreign files by their content.
#include "tools/kernelc/formats/lookalikes.hpp"

#include <algorithm>
#include <array>

#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/formats/files/npz.hpp"
#include "tools/kernelc/formats/files/safetensors.hpp"

namespace kernelc::formats {
namespace {

bool is_torch_archive(const Bytes& file) {
  if (!file.text().starts_with(kZipMagic)) return false;
  try {
    return std::ranges::any_of(Npz(file).other_members(),
                               [](const std::string& name) { return name.ends_with("/data.pkl"); });
  } catch (const Fault&) {
    // The reader that takes it next reports the damage.
    return false;
  }
}

}  // namespace

void refuse_pickle(const Bytes& file) {
  const std::string_view text = file.text();
  if (is_safetensors(text)) return;
  // The opcode PROTO, and a version.
  const bool is_pickle = text.size() > 2 && text[0] == '\x80' && text[1] >= 2 && text[1] <= 5;
  // Before PyTorch 1.6, a file started with the pickle of this number.
  constexpr std::string_view kTorchMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  if (is_torch_archive(file) || (is_pickle && text.substr(0, 32).find(kTorchMagic) != std::string_view::npos)) {
    throw Fault(
        "it is a PyTorch file (.pt, .pth or .bin), a pickle that only Python can load; save its tensors as "
        ".safetensors, with safetensors.torch.save_file(torch.load(FILE), OUT)");
  }
  if (is_pickle) {
    throw Fault(
        "it is a pickle, which only Python can load; save its arrays with numpy.savez, scipy.sparse.save_npz or as "
        ".safetensors");
  }
}

void refuse_lookalikes(std::string_view text) {
  struct Lookalike {
    size_t offset;
    std::string_view mark;
    std::string_view cause;
  };
  constexpr std::array<Lookalike, 8> kLookalikes{{
      {0, "\x1f\x8b", "it is compressed with gzip twice; unpack it first"},
      {0, "BZh", "it is compressed with bzip2; unpack it first"},
      {0, "\xfd\x37zXZ", "it is compressed with xz; unpack it first"},
      {0, "\x28\xb5\x2f\xfd", "it is compressed with zstd; unpack it first"},
      {257, "ustar", "it is a tar archive; unpack it with `tar xf`, and name a file from it"},
      {0, "\xff\xfe", "it is UTF-16 text; save it as UTF-8 or ASCII"},
      {0, "\xfe\xff", "it is UTF-16 text; save it as UTF-8 or ASCII"},
      {0, "version https://git-lfs", "it is a Git LFS pointer; fetch the data with `git lfs pull`"},
  }};
  if (text.empty()) throw Fault("the file is empty");
  for (const auto& [offset, mark, cause] : kLookalikes) {
    if (offset < text.size() && text.substr(offset).starts_with(mark)) throw Fault("{}", cause);
  }
}

}  // namespace kernelc::formats
