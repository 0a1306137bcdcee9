#pragma once

// MXNet's parameter file: a header, the arrays, and then their names.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "format/file/output_file.h"
#include "requant/tensor.h"

namespace requant::mxnet {

constexpr uint64_t kParamsMagic = 0x112;
/// What an array begins with. Before V1 it began with its rank.
constexpr uint32_t kRecordV1 = 0xF993FAC8;
constexpr uint32_t kRecordV2 = 0xF993FAC9;  ///< Adds sparse arrays.
constexpr uint32_t kRecordV3 = 0xF993FACA;  ///< Rank 0 is a scalar, and no longer an empty array.

enum class Storage : int32_t { kDense = 0, kRowSparse = 1, kCsr = 2 };

/// Dense arrays in their stored types, under their stored names, which may all be empty. Also reads
/// the .npz that MXNet 2 writes under the same ending.
std::vector<NamedTensor> ReadParams(const std::string& path);
/// The same from memory, except for an .npz. `name` is for messages.
std::vector<NamedTensor> ParseParams(std::string_view bytes, const std::string& name);

/// Returns the CRC-32 of the bytes written.
uint32_t WriteParams(const std::vector<NamedTensor>& arrays, OutputFile& file);

uint32_t Crc32(std::string_view bytes);
uint32_t Crc32OfFile(const std::string& path);

}  // namespace requant::mxnet
