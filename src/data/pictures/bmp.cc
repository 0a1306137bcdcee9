#include <stb_image.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "data/pictures/picture.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

/// stb takes zeros for what lies past the end of its input, so this notes whether it asks for any.
struct BmpInput {
  static int Read(void* self, char* to, int size) {
    auto& input = *static_cast<BmpInput*>(self);
    input.is_cut_off = input.is_cut_off || input.unread.empty();
    const auto count = static_cast<int>(input.unread.copy(to, size));
    input.unread.remove_prefix(count);
    return count;
  }
  static void Skip(void* self, int size) {
    std::string_view& unread = static_cast<BmpInput*>(self)->unread;
    unread.remove_prefix(std::min<size_t>(size, unread.size()));
  }
  static int IsAtEnd(void* self) { return static_cast<BmpInput*>(self)->unread.empty() ? 1 : 0; }

  std::string_view unread;
  bool is_cut_off = false;
};

[[noreturn]] void RefuseBmp() {
  Fail("this BMP is cut off, damaged or compressed. Save it as PNG, or remove it");
}

}  // namespace

Picture DecodeBmp(std::string_view bytes) {
  constexpr stbi_io_callbacks kCallbacks{BmpInput::Read, BmpInput::Skip, BmpInput::IsAtEnd};
  int width = 0;
  int height = 0;
  BmpInput input{bytes};
  if (stbi_info_from_callbacks(&kCallbacks, &input, &width, &height, nullptr) == 0 || width < 1 ||
      height == 0) {
    RefuseBmp();
  }
  // A negative height means that the top row comes first. A pixel takes at least one bit.
  Picture picture(std::abs(int64_t{height}), width, 3, static_cast<int64_t>(bytes.size()) * 8);
  input = {bytes};
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_callbacks(&kCallbacks, &input, &width, &height, nullptr, 3), stbi_image_free);
  if (pixels == nullptr || input.is_cut_off || width != picture.width() ||
      height != picture.height()) {
    RefuseBmp();
  }
  std::copy_n(pixels.get(), int64_t{3} * height * width, picture.at(0));
  return picture;
}

}  // namespace requant
