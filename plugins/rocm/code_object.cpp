// The formats are those of LLVM's "User Guide for AMDGPU Backend" and "Clang Offload Bundler".
#include "plugins/rocm/code_object.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <span>

#include "plugins/gpu/image_bounds.hpp"
#include "support/bytes.hpp"
#include "support/error.hpp"

namespace tenon::rocm {
namespace {

using Bytes = std::span<const std::byte>;

constexpr std::string_view kBundleMagic = "__CLANG_OFFLOAD_BUNDLE__";
constexpr std::string_view kCompressedBundleMagic = "CCOB";
constexpr std::string_view kMetadataOwner{"AMDGPU", sizeof "AMDGPU"};
constexpr uint32_t kMetadataNote = 32;

template <class Record>
Record take(const std::byte*& position) {
  Record record;
  std::memcpy(&record, position, sizeof record);
  position += sizeof record;
  return record;
}

std::string_view text_at(const std::byte* start, size_t bytes) {
  return {reinterpret_cast<const char*>(start), bytes};
}

bool starts_with(const std::byte* image, std::string_view magic) {
  return std::strncmp(reinterpret_cast<const char*>(image), magic.data(), magic.size()) == 0;
}

// HIP walks the section table of whatever it is given.
bool is_elf(const std::byte* image) {
  if (!starts_with(image, ELFMAG)) return false;
  const auto header = take<Elf64_Ehdr>(image);
  return header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_shentsize == sizeof(Elf64_Shdr);
}

// "gfx90a" of "hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-". Empty for the host's entry.
std::string_view processor_of(std::string_view entry) {
  entry.remove_prefix(std::min(entry.find("gfx"), entry.size()));
  return entry.substr(0, entry.find(':'));
}

// Empty if the notes hold none.
Bytes metadata_in(Bytes notes) {
  while (notes.size() >= sizeof(Elf64_Nhdr)) {
    const std::byte* owner = notes.data();
    const auto note = take<Elf64_Nhdr>(owner);
    const uint64_t start = sizeof note + round_up<uint64_t>(note.n_namesz, 4);
    const uint64_t end = start + round_up<uint64_t>(note.n_descsz, 4);
    if (start + note.n_descsz > notes.size()) break;
    if (note.n_type == kMetadataNote && text_at(owner, note.n_namesz) == kMetadataOwner) {
      return notes.subspan(start, note.n_descsz);
    }
    notes = notes.subspan(std::min(end, notes.size()));
  }
  return {};
}

void add_kernels(Bytes packed, std::map<std::string, size_t>& sizes) try {
  const std::string_view text = text_at(packed.data(), packed.size());
  const auto metadata = nlohmann::json::from_msgpack(text);
  for (const auto& kernel : metadata.at("amdhsa.kernels")) {
    size_t& bytes = sizes[kernel.at(".name").get<std::string>()];
    for (const auto& parameter : kernel.value(".args", nlohmann::json::array())) {
      // The runtime fills these.
      if (parameter.at(".value_kind").get<std::string>().starts_with("hidden_")) continue;
      bytes = std::max(bytes,
                       parameter.at(".offset").get<size_t>() + parameter.at(".size").get<size_t>());
    }
  }
} catch (const nlohmann::json::exception& error) {
  fail(TENON_INVALID_ARGUMENT, "the code object's metadata is damaged: {}", error.what());
}

}  // namespace

std::vector<const std::byte*> code_objects_for(std::string_view processor, const std::byte* image) {
  if (is_elf(image)) return {image};
  require(!starts_with(image, kCompressedBundleMagic),
          "the bundle is compressed: build it without --offload-compress");
  require(starts_with(image, kBundleMagic), "the image is neither a code object nor a bundle");
  std::vector<const std::byte*> found;
  std::string others;
  const std::byte* position = image + kBundleMagic.size();
  for (auto count = take<uint64_t>(position); count > 0; --count) {
    const auto [offset, bytes, name_bytes] = take<std::array<uint64_t, 3>>(position);
    const std::string_view target = processor_of(text_at(position, name_bytes));
    position += name_bytes;
    if (target != processor && !target.ends_with("-generic")) {
      if (!target.empty())
        others += fmt::format("{}{}", others.empty() ? ", only for " : ", ", target);
      continue;
    }
    const std::byte* entry = image + offset;
    require(gpu::is_whole_image({entry, bytes}) && is_elf(entry),
            "the bundle's code for {} is damaged", target);
    found.insert(target == processor ? found.begin() : found.end(), entry);
  }
  // HIP 5 would abort the process.
  require(!found.empty(), "the bundle has no code for {}{}", processor, others);
  return found;
}

std::map<std::string, size_t> parameter_bytes_in(const std::byte* code_object) {
  std::map<std::string, size_t> sizes;
  const std::byte* position = code_object;
  const auto header = take<Elf64_Ehdr>(position);
  position = code_object + header.e_shoff;
  for (int index = 0; index < header.e_shnum; ++index) {
    const auto section = take<Elf64_Shdr>(position);
    if (section.sh_type != SHT_NOTE) continue;
    const Bytes metadata = metadata_in({code_object + section.sh_offset, section.sh_size});
    if (!metadata.empty()) add_kernels(metadata, sizes);
  }
  return sizes;
}

}  // namespace tenon::rocm
