#pragma once

// Files put together from their specifications, without the code under test.

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace requant::test {

template <class T>
std::string Bytes(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}
inline std::string U32(uint32_t value) { return Bytes<uint32_t>({value}); }
inline std::string U64(uint64_t value) { return Bytes<uint64_t>({value}); }

/// In zlib's format.
std::string Compressed(const std::string& bytes);
uint32_t Crc32(const std::string& bytes);

using NamedBytes = std::vector<std::pair<std::string, std::string>>;

/// `shape` is a Python tuple.
std::string Npy(const std::string& descr, const std::string& shape, const std::string& elements,
                bool fortran_order = false, int version = 1);
std::string Zip(const NamedBytes& members, bool deflated = false);

std::string MxShape(const std::vector<int64_t>& extents);
/// A dense V2 record, saved from a GPU.
std::string MxRecord(const std::vector<int64_t>& extents, int type_flag,
                     const std::string& elements);
std::string MxParams(const NamedBytes& records);

}  // namespace requant::test
