// Arrays, parameter files, pictures, records and labels.

#include <tiffio.h>
#include <webp/demux.h>
#include <webp/encode.h>

#include <cstring>

#include "data/labels/labels.h"
#include "data/pictures/picture.h"
#include "format/params/params.h"
#include "fuzz/target.h"
#include "requant/data.h"
#include "requant/error.h"
#include "support/file_bytes.h"
#include "support/picture_bytes.h"

namespace requant::fuzz {
namespace {

using namespace test;
using Texts = std::vector<std::string>;

/// Reads every element, so that the sanitizers see a tensor that claims more than it holds.
void Touch(const std::vector<NamedTensor>& arrays) {
  for (const NamedTensor& array : arrays) {
    if (array.tensor.size() < 1 << 16) array.tensor.As(DType::kFloat64);
  }
}

void Stream(const std::string& path) {
  static const Model model = SmallModel();
  DataOptions options;
  options.batch_size = 2;
  options.limit = 8;
  for (const auto data = OpenData(path, model, options); data->Next();) {
  }
}

/// Puts a number from an edge into the bytes, in either byte order.
std::optional<std::string> PlantNumber(const std::string& bytes, Dice& dice) {
  const size_t width = size_t{2} << dice.Below(3);
  if (bytes.size() < width || dice.OneIn(2)) return std::nullopt;
  std::string number = U64(dice.Integer()).substr(0, width);
  if (dice.OneIn(4)) number = {number.rbegin(), number.rend()};
  return std::string(bytes).replace(dice.Below(bytes.size() - width + 1), width, number);
}

// ---- Arrays ----

void ReadArrays(const std::string& bytes) {
  const std::string path = Store("x.npz", bytes);
  Touch(LoadArrays(path));
  Stream(path);
}

Texts NpySeeds() {
  return {Npy("<f4", "(3,)", Bytes<float>({1, 2, 3})), Npy("|b1", "()", "\1", false, 3),
          Npy(">i2", "(3, 1L, 2)", std::string(12, '\2'), true, 2), Npy("<f2", "(0, 4)", "")};
}

/// Also as a member of an archive, whose checksum is then right.
void ReadNpy(const std::string& bytes) {
  ReadArrays(bytes);
  ReadArrays(Zip({{"data.npy", bytes}}, true));
}

Texts NpzSeeds() {
  const Texts arrays = NpySeeds();
  return {Zip({{"data.npy", arrays[0]}, {"other.npy", arrays[1]}}),
          Zip({{"data.npy", arrays[2]}}, true)};
}

// ---- Parameters ----

void ReadParams(const std::string& bytes) { Touch(mxnet::ReadParams(Store("x.params", bytes))); }

Texts ParamsSeeds() {
  const std::string floats = U32(1) + U32(0) + U32(0);
  const std::string two = Bytes<float>({1, 2});
  const std::string index = U32(6);
  const Texts records{U32(1) + U32(2) + floats + two,
                      U32(mxnet::kRecordV1) + MxShape({2}) + floats + two,
                      MxRecord({1, 2}, 0, two),
                      U32(mxnet::kRecordV3) + U32(0) + MxShape({2}) + floats + two,
                      U32(mxnet::kRecordV2) + U32(1) + MxShape({1, 2}) + MxShape({3, 2}) + floats +
                          index + MxShape({1}) + two + U64(2),
                      U32(mxnet::kRecordV2) + U32(2) + MxShape({2}) + MxShape({2, 3}) + floats +
                          index + MxShape({3}) + index + MxShape({2}) + two +
                          Bytes<int64_t>({0, 1, 2, 2, 0})};
  Texts seeds;
  seeds.reserve(records.size());
  for (const std::string& record : records) seeds.push_back(MxParams({{"arg:w", record}}));
  return seeds;
}

/// The sparse arrays of MXNet 2 are members of an archive. An input is these, split by "|||".
void ReadSparseMembers(const std::string& bytes) {
  NamedBytes members{{"w/format.npy", ""}};
  size_t start = 0;
  for (const char* name : {"w/shape.npy", "w/data.npy", "w/indices.npy", "w/indptr.npy"}) {
    if (start > bytes.size()) break;
    const size_t end = std::min(bytes.find("|||", start), bytes.size());
    members.emplace_back(name, bytes.substr(start, end - start));
    start = end + 3;
  }
  ReadParams(Zip(members));
}

Texts SparseMemberSeeds() {
  const std::string rows = Npy("<i8", "(2,)", U64(2) + U64(1)) + "|||" +
                           Npy("<f4", "(1,)", U32(5)) + "|||" + Npy("<i8", "(1,)", U64(0));
  return {rows, rows + "|||" + Npy("<i8", "(3,)", Bytes<int64_t>({0, 0, 1}))};
}

// ---- Pictures and records ----

std::string Exif(int orientation) {
  return std::string("II*\0", 4) + U32(8) + Bytes<uint16_t>({1, 0x0112, 3}) + U32(1) +
         U32(orientation) + U32(0);
}

/// With the right checksum after each chunk, if it is a PNG.
std::string WithChecksums(std::string bytes) {
  for (size_t at = 8; IsPng(bytes) && at + 12 <= bytes.size();) {
    uint32_t length = 0;
    std::memcpy(&length, &bytes[at], sizeof length);
    length = __builtin_bswap32(length);
    if (length > bytes.size() - at - 12) break;
    const std::string chunk = PngChunk(bytes.substr(at + 4, 4), bytes.substr(at + 8, length));
    bytes.replace(at, chunk.size(), chunk);
    at += chunk.size();
  }
  return bytes;
}

/// The pixels that a WebP or a TIFF claims, which a few of their bytes can truly hold.
uint64_t ClaimedPixels(const std::string& bytes) {
  int width = 0;
  int height = 0;
  if (IsWebp(bytes)) {
    const WebPData data{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
    if (WebPDemuxer* file = WebPDemux(&data)) {
      width = static_cast<int>(WebPDemuxGetI(file, WEBP_FF_CANVAS_WIDTH));
      height = static_cast<int>(WebPDemuxGetI(file, WEBP_FF_CANVAS_HEIGHT));
      WebPDemuxDelete(file);
    }
  } else if (TIFF* file = IsTiff(bytes) ? TIFFOpen(Store("x.tif", bytes).c_str(), "r") : nullptr) {
    TIFFGetField(file, TIFFTAG_IMAGEWIDTH, &width);
    TIFFGetField(file, TIFFTAG_IMAGELENGTH, &height);
    TIFFClose(file);
  }
  return uint64_t{static_cast<uint32_t>(width)} * static_cast<uint32_t>(height);
}

void ReadPicture(const std::string& bytes) {
  if (const uint64_t pixels = ClaimedPixels(bytes);
      pixels > 1 << 20 && pixels <= Picture::kMaxPixels)
    return;
  // With arithmetic coding, a few bytes can truly hold a huge picture.
  for (const char* marker : {"\xFF\xC9", "\xFF\xCA"}) {
    if (IsJpeg(bytes) && bytes.find(marker) != std::string::npos) return;
  }
  Stream(Store("x.png", WithChecksums(bytes)));
}

Texts PictureSeeds() {
  const std::string exif = std::string("Exif\0\0", 6) + Exif(6);
  const std::string marker = std::string("\xFF\xE1\0", 3) + static_cast<char>(exif.size() + 2);
  const PngFormat palette{PngFormat::kPalette, 1, false,
                          PngChunk("PLTE", "abcdef") + PngChunk("tRNS", "a")};
  return {FlatJpeg(2, 3, {9}).insert(2, marker + exif),
          FlatJpeg(9, 2, {1, 2, 3}, true),
          FlatJpeg(2, 2, {1, 2, 3, 4}),
          Png(2, 1, {{1}, {2}}, {PngFormat::kGrey, 8, true, PngChunk("eXIf", Exif(7))}),
          Png(1, 1, {{1, 2, 3, 4, 5, 6, 7, 8}}, {PngFormat::kRgba, 16}),
          Png(1, 3, {{0xA0}}, palette)};
}

Texts OtherPictureSeeds() {
  const std::string rgb = "abcdefghijkl";  // Four pixels in a row.
  const std::string bmp = "BM" + U32(66) + U32(0) + U32(54) + U32(40) + U32(4) + U32(1) +
                          Bytes<uint16_t>({1, 24}) + std::string(24, '\0') + rgb;
  std::string tiff = std::string("II*\0", 4) + U32(20) + rgb + Bytes<uint16_t>({8});
  // Width, height, bits, colours, the strip's place, orientation, samples and the strip's length.
  for (const auto& [tag, value] : {std::pair<uint16_t, uint16_t>{256, 4},
                                   {257, 1},
                                   {258, 8},
                                   {262, 2},
                                   {273, 8},
                                   {274, 6},
                                   {277, 3},
                                   {279, 12}}) {
    tiff += Bytes<uint16_t>({tag, 3, 1, 0, value, 0});
  }
  Texts seeds{bmp, tiff + U32(0)};
  for (const bool lossless : {false, true}) {
    const auto* pixels = reinterpret_cast<const uint8_t*>(rgb.data());
    uint8_t* webp = nullptr;
    const size_t size = lossless ? WebPEncodeLosslessRGB(pixels, 2, 2, 6, &webp)
                                 : WebPEncodeRGB(pixels, 2, 2, 6, 50, &webp);
    seeds.emplace_back(reinterpret_cast<const char*>(webp), size);
    WebPFree(webp);
  }
  return seeds;
}

void ReadRecords(const std::string& bytes) { Stream(Store("x.rec", bytes)); }

Texts RecordSeeds() {
  const auto part = [](uint32_t kind, std::string payload) {
    const std::string frame = U32(0xCED7230A) + U32(kind << 29 | payload.size());
    return frame + payload.append((4 - payload.size() % 4) % 4, '\0');
  };
  const std::string picture = Png(1, 1, {{7}});
  const std::string label = Bytes<float>({3});
  return {part(0, U32(0) + label + U64(0) + U64(0) + picture) + part(1, U32(1) + U32(0)) +
          part(2, "") + part(3, U64(0) + label + picture)};
}

// ---- Labels ----

void ReadLabels(const std::string& bytes) {
  LabelsOfFiles(Store("labels.txt", bytes), {"a/1.jpg", "b c.png"}, "data");
}

Texts LabelSeeds() {
  return {"1\n2\n",
          "\uFEFFfile,note,label\r\n\"x/a/1.jpg\",\"\"\"\",1\r\nb c.png,,2",
          "0\t1.0\ta/1.jpg\n1\t2.0\tb c\n",
          "a\\1.jpg 3\nb c.png 4\n",
          "1;1.jpg\r2;./b c.png",
          Npy("<i8", "(2,)", U64(1) + U64(2))};
}

const Registration kNpy({"npy", ReadNpy, NpySeeds});
const Registration kNpz({"npz", ReadArrays, NpzSeeds, PlantNumber});
const Registration kParams({"params", ReadParams, ParamsSeeds, PlantNumber});
const Registration kSparse({"sparse_members", ReadSparseMembers, SparseMemberSeeds, PlantNumber});
const Registration kPicture({"picture", ReadPicture, PictureSeeds, PlantNumber});
const Registration kOtherPicture({"other_picture", ReadPicture, OtherPictureSeeds, PlantNumber});
const Registration kExif({"exif",
                          [](const std::string& bytes) { TurnUpright(Picture(2, 3, 1), bytes); },
                          [] { return Texts{Exif(5)}; }, PlantNumber});
const Registration kRecords({"records", ReadRecords, RecordSeeds, PlantNumber});
const Registration kLabels({"labels", ReadLabels, LabelSeeds});

}  // namespace
}  // namespace requant::fuzz
