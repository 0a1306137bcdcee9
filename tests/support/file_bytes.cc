#include "support/file_bytes.h"

#include <zlib.h>

namespace requant::test {
namespace {

std::string U16(size_t value) { return Bytes<uint16_t>({static_cast<uint16_t>(value)}); }

/// Without zlib's header and checksum.
std::string RawDeflate(const std::string& bytes) {
  const std::string packed = Compressed(bytes);
  return packed.substr(2, packed.size() - 6);
}

}  // namespace

std::string Compressed(const std::string& bytes) {
  uLongf size = compressBound(bytes.size());
  std::string packed(size, '\0');
  compress(reinterpret_cast<Bytef*>(packed.data()), &size,
           reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  return packed.substr(0, size);
}

uint32_t Crc32(const std::string& bytes) {
  return crc32(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string Npy(const std::string& descr, const std::string& shape, const std::string& elements,
                bool fortran_order, int version) {
  const std::string dict = "{'descr': '" + descr +
                           "', 'fortran_order': " + (fortran_order ? "True" : "False") +
                           ", 'shape': " + shape + ", }  \n";
  return "\x93NUMPY" + U16(version) + (version == 1 ? U16(dict.size()) : U32(dict.size())) + dict +
         elements;
}

std::string Zip(const NamedBytes& members, bool deflated) {
  std::string body;
  std::string directory;
  for (const auto& [name, bytes] : members) {
    const std::string stored = deflated ? RawDeflate(bytes) : bytes;
    const std::string fields = U16(20) + U16(0) + U16(deflated ? 8 : 0) + U32(0) +
                               U32(Crc32(bytes)) + U32(stored.size()) + U32(bytes.size()) +
                               U16(name.size()) + U16(0);
    directory.append("PK\1\2" + U16(20)).append(fields).append(10, '\0');
    directory.append(U32(body.size())).append(name);
    body.append("PK\3\4").append(fields).append(name).append(stored);
  }
  return body + directory + "PK\5\6" + U32(0) + U16(members.size()) + U16(members.size()) +
         U32(directory.size()) + U32(body.size()) + U16(0);
}

std::string MxShape(const std::vector<int64_t>& extents) {
  return U32(extents.size()) + Bytes(extents);
}

std::string MxRecord(const std::vector<int64_t>& extents, int type_flag,
                     const std::string& elements) {
  return U32(0xF993FAC9) + U32(0) + MxShape(extents) + U32(2) + U32(1) + U32(type_flag) + elements;
}

std::string MxParams(const NamedBytes& records) {
  std::string arrays;
  std::string names;
  for (const auto& [name, record] : records) {
    arrays += record;
    names += U64(name.size()) + name;
  }
  return U64(0x112) + U64(0) + U64(records.size()) + arrays + U64(records.size()) + names;
}

}  // namespace requant::test
