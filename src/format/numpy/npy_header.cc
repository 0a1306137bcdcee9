#include <algorithm>
#include <array>

#include "format/file/text.h"
#include "format/numpy/npy.h"

namespace requant {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr uint32_t kMaxHeaderBytes = 1 << 16;

/// In the order of DType.
constexpr std::array<std::string_view, 12> kTypeCodes = {"f4", "f8", "f2", "u1", "i4", "i1",
                                                         "i8", "b1", "i2", "u2", "u4", "u8"};

[[noreturn]] void Damaged(std::string_view key) {
  Fail("its header has no valid '{}'. Save it again with numpy.save", key);
}

/// The header is a Python dict. Returns the rest of it, from a key's value on.
std::string_view ValueOf(std::string_view header, const std::string& key) {
  const size_t at = std::min(header.find("'" + key + "'"), header.find('"' + key + '"'));
  if (at == std::string_view::npos) Damaged(key);
  const std::string_view rest = Trimmed(header.substr(at + key.size() + 2));
  if (!StartsWith(rest, ":")) Damaged(key);
  return Trimmed(rest.substr(1));
}

void ParseType(std::string_view value, NpyHeader& header) {
  if (StartsWith(value, "[")) Fail("it holds records with fields. Save a plain array of numbers");
  if (!StartsWith(value, "'") && !StartsWith(value, "\"")) Damaged("descr");
  const std::string_view descr = value.substr(1, value.find(value[0], 1) - 1);
  const std::string_view code = Trimmed(descr, "<>|=");
  if (StartsWith(code, "O")) {
    Fail("it holds pickled Python objects, which are never read. Save a plain array of numbers");
  }
  const auto* found = std::find(kTypeCodes.begin(), kTypeCodes.end(), code);
  if (found == kTypeCodes.end()) {
    Fail(ErrorKind::kUnsupported,
         "its type '{}' is not supported. Save it as float32 or an integer type",
         descr.substr(0, 16));
  }
  header.dtype = static_cast<DType>(found - kTypeCodes.begin());
  header.big_endian = StartsWith(descr, ">");
}

Shape ParseShape(std::string_view value) {
  const size_t end = value.find(')');
  if (!StartsWith(value, "(") || end == std::string_view::npos) Damaged("shape");
  Shape shape;
  for (value = value.substr(1, end - 1); !Trimmed(value).empty();) {
    const size_t comma = std::min(value.find(','), value.size());
    // Python 2 wrote long integers as 3L.
    const auto extent = ParseNumber<int64_t>(Trimmed(value.substr(0, comma), " L"));
    if (!extent || *extent < 0) Damaged("shape");
    shape.push_back(*extent);
    value.remove_prefix(std::min(comma + 1, value.size()));
  }
  return shape;
}

NpyHeader ParseHeader(std::string_view text) {
  NpyHeader header;
  ParseType(ValueOf(text, "descr"), header);
  header.shape = ParseShape(ValueOf(text, "shape"));
  const std::string_view order = ValueOf(text, "fortran_order");
  header.fortran_order = StartsWith(order, "True");
  if (!header.fortran_order && !StartsWith(order, "False")) Damaged("fortran_order");
  return header;
}

}  // namespace

bool IsNpyFile(const std::string& path) { return ReadStart(path, kMagic.size()) == kMagic; }

NpyHeader ReadNpyHeader(ByteSource& source) {
  if (source.ReadString(kMagic.size()) != kMagic) {
    source.Refuse("this is not a NumPy array. Save it with numpy.save or numpy.savez");
  }
  const int major = source.Read<uint8_t>();
  const int minor = source.Read<uint8_t>();
  if (major < 1 || major > 3) {
    source.Refuse("it has .npy version {}.{}, but only 1 to 3 are read", major, minor);
  }
  const uint32_t length = major == 1 ? source.Read<uint16_t>() : source.Read<uint32_t>();
  if (length > kMaxHeaderBytes) {
    source.Refuse("its header claims {} bytes. Save a plain array of numbers", length);
  }
  const std::string text = source.ReadString(length);
  const NpyHeader header = ReadingFile(source.name(), [&] { return ParseHeader(text); });
  const uint64_t bytes =
      ReadingFile(source.name(), [&] { return header.shape.size(); }) * SizeOf(header.dtype);
  source.Require(bytes);
  if (source.remaining() > bytes) {
    source.Refuse("{} more bytes follow its array of shape {}. Save one array a file",
                  source.remaining() - bytes, header.shape);
  }
  return header;
}

std::string NpyHeaderBytes(DType dtype, const Shape& shape) {
  std::string extents;
  for (const int64_t extent : shape) extents += Format("{}, ", extent);
  extents = WithoutEnd(extents, shape.rank() == 1 ? " " : ", ");
  std::string dict =
      Format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
             SizeOf(dtype) == 1 ? '|' : '<', kTypeCodes.at(static_cast<size_t>(dtype)), extents);
  // After the magic, the version, the length and the dict, the elements begin at a multiple of 64.
  while ((kMagic.size() + 4 + dict.size() + 1) % 64 != 0) dict += ' ';
  dict += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(dict.size() & 0xFF),
                                          static_cast<char>(dict.size() >> 8)};
  return std::string(kMagic) + version_and_length + dict;
}

}  // namespace requant
