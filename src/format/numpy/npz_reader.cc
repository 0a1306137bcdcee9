#include <zip.h>

#include <algorithm>
#include <array>
#include <utility>

#include "format/file/text.h"
#include "format/numpy/npz.h"
#include "requant/data.h"

namespace requant {
namespace {

/// Deflate cannot shrink anything further than this.
constexpr uint64_t kMaxCompression = 1032;

class ZipMember final : public ByteSource {
 public:
  ZipMember(std::shared_ptr<zip> archive, const zip_stat_t& member, std::string name)
      : ByteSource(std::move(name), member.size),
        archive_(std::move(archive)),
        index_(member.index) {
    Reopen();
  }

 private:
  void Reopen() {
    file_.reset(zip_fopen_index(archive_.get(), index_, 0));
    if (!file_) {
      Refuse("cannot open it: {}. Save it again with numpy.savez", zip_strerror(archive_.get()));
    }
  }

  void ReadExactly(void* to, uint64_t bytes) {
    const zip_int64_t got = zip_fread(file_.get(), to, bytes);
    if (got != static_cast<zip_int64_t>(bytes)) Damaged(got);
  }

  [[noreturn]] void Damaged(zip_int64_t got) {
    Refuse("it is damaged: {}. Copy the file again",
           got < 0 ? zip_file_strerror(file_.get()) : "its size is not the stated one");
  }

  void ReadBytes(void* to, uint64_t bytes) override {
    // libzip counts the bytes of one read in 32 bits in places.
    constexpr uint64_t kMostAtOnce = 1 << 30;
    for (uint64_t done = 0; done < bytes; done += kMostAtOnce) {
      ReadExactly(static_cast<char*>(to) + done, std::min(kMostAtOnce, bytes - done));
    }
    if (bytes < remaining()) return;
    // It compares the checksum only when it is asked for more than there is.
    char extra = 0;
    if (const zip_int64_t got = zip_fread(file_.get(), &extra, 1); got != 0) Damaged(got);
  }

  /// A compressed member can only be read forwards.
  void MoveTo(uint64_t target) override {
    uint64_t at = position();
    if (target < at) {
      Reopen();
      at = 0;
    }
    std::array<char, 1 << 14> skipped;
    for (; at < target; at += skipped.size()) {
      ReadExactly(skipped.data(), std::min<uint64_t>(skipped.size(), target - at));
    }
  }

  std::shared_ptr<zip> archive_;
  uint64_t index_;
  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file_{nullptr, zip_fclose};
};

}  // namespace

bool IsZipFile(const std::string& path) {
  const std::string start = ReadStart(path, 4);
  return start == "PK\3\4" || start == "PK\5\6";
}

NpzFile::NpzFile(const std::string& path) : path_(path) {
  int code = 0;
  zip_t* archive = zip_open(path.c_str(), ZIP_RDONLY, &code);
  if (archive == nullptr) {
    Fail(ErrorKind::kInvalidFile,
         "{}: it is cut off or damaged, and cannot be read as an .npz. Copy it again", path);
  }
  archive_.reset(archive, zip_discard);
  const zip_int64_t count = zip_get_num_entries(archive, 0);
  for (zip_int64_t index = 0; index < count; ++index) {
    const char* member = zip_get_name(archive, index, 0);
    if (member == nullptr || !EndsWith(member, ".npy") || StartsWith(member, "__MACOSX/")) continue;
    names_.push_back(WithoutEnd(member, ".npy"));
    if (!members_.emplace(names_.back(), index).second) {
      Fail(ErrorKind::kInvalidFile, "{}: it holds two arrays named '{}'. Save it again with one",
           path, names_.back());
    }
  }
  if (count > 0 && names_.empty()) {
    Fail(ErrorKind::kInvalidFile,
         "{}: this zip archive holds no NumPy arrays. Unpack it, or use numpy.savez", path);
  }
}

NpyReader NpzFile::Open(const std::string& name) const {
  const auto found = members_.find(name);
  zip_stat_t member;
  if (found == members_.end() || zip_stat_index(archive_.get(), found->second, 0, &member) != 0) {
    Fail(ErrorKind::kInvalidFile, "{}: it has no array '{}', only {}", path_, name,
         QuoteList(names_));
  }
  const std::string title = Format("{}, array '{}'", path_, name);
  if (member.comp_method != ZIP_CM_STORE && member.comp_method != ZIP_CM_DEFLATE) {
    Fail(ErrorKind::kUnsupported,
         "{}: its compression is not supported. Save it with numpy.savez_compressed", title);
  }
  const uint64_t compression = member.comp_method == ZIP_CM_STORE ? 1 : kMaxCompression;
  if (member.comp_size > InputFile(path_).remaining() ||
      member.size / compression > member.comp_size) {
    Fail(ErrorKind::kInvalidFile,
         "{}: it is damaged: it claims more bytes than the file can hold. Copy it again", title);
  }
  return NpyReader(std::make_unique<ZipMember>(archive_, member, title));
}

std::vector<NamedTensor> LoadArrays(const std::string& path) {
  if (!IsZipFile(path)) return {{"", NpyReader(std::make_unique<InputFile>(path)).ReadAll()}};
  const NpzFile npz(path);
  std::vector<NamedTensor> arrays;
  for (const std::string& name : npz.names()) arrays.push_back({name, npz.Open(name).ReadAll()});
  return arrays;
}

}  // namespace requant
