#include <zip.h>

#include <array>
#include <ctime>
#include <deque>
#include <set>

#include "format/file/output_file.h"
#include "format/numpy/npy.h"
#include "requant/data.h"

namespace requant {
namespace {

/// The parts of an .npy, which libzip reads only when the archive is closed.
struct Member {
  std::string header;
  Tensor elements;
};

/// One date for all members, so that the same arrays give the same bytes. Zip keeps local time.
std::time_t FixedDate() {
  std::tm date{};
  date.tm_year = 80;
  date.tm_mday = 2;
  date.tm_isdst = -1;
  return std::mktime(&date);
}

bool AddMember(zip_t* archive, const std::string& name, Member& member) {
  const std::array<zip_buffer_fragment_t, 2> parts = {
      {{reinterpret_cast<zip_uint8_t*>(member.header.data()), member.header.size()},
       {static_cast<zip_uint8_t*>(member.elements.raw()), member.elements.bytes()}}};
  zip_source_t* source = zip_source_buffer_fragment(archive, parts.data(), parts.size(), 0);
  if (source == nullptr) return false;
  const zip_int64_t index = zip_file_add(archive, (name + ".npy").c_str(), source, 0);
  if (index < 0) {
    zip_source_free(source);
    return false;
  }
  return zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_mtime(archive, index, FixedDate(), 0) == 0;
}

}  // namespace

void SaveArrays(const std::vector<NamedTensor>& arrays, const std::string& path) {
  if (arrays.empty()) Fail(ErrorKind::kInvalidInput, "{}: there are no arrays to write", path);
  OutputFile file(path);
  std::deque<Member> members;
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive(
      zip_open(file.temporary_path().c_str(), ZIP_TRUNCATE, nullptr), zip_discard);
  if (!archive)
    Fail(ErrorKind::kFileAccess, "{}: cannot write it. Choose a folder that you can write to",
         path);

  std::set<std::string> names;
  for (const auto& [given_name, tensor] : arrays) {
    // As numpy.savez names arrays that have no name.
    const std::string name = given_name.empty() ? Format("arr_{}", members.size()) : given_name;
    if (!names.insert(name).second)
      Fail(ErrorKind::kInvalidInput, "{}: two arrays are named '{}'. Rename one", path, name);
    if (!tensor.has_data())
      Fail(ErrorKind::kInvalidInput, "{}: the array '{}' has no data", path, name);
    const DType dtype = tensor.dtype() == DType::kBfloat16 ? DType::kFloat32 : tensor.dtype();
    members.push_back(
        {NpyHeaderBytes(dtype, tensor.shape()), tensor.As(dtype).As(Layout::kRowMajor)});
    if (!AddMember(archive.get(), name, members.back())) {
      Fail(ErrorKind::kFileAccess, "{}: cannot add the array '{}': {}", path, name,
           zip_strerror(archive.get()));
    }
  }
  // zip_close frees the archive only if it succeeds.
  zip_t* closing = archive.release();
  if (zip_close(closing) != 0) {
    archive.reset(closing);
    Fail(ErrorKind::kFileAccess, "{}: cannot write it: {}. Make room, or use another disk", path,
         zip_strerror(closing));
  }
  OutputFile::Commit({&file});
}

}  // namespace requant
