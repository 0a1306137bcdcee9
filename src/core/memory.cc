#include "core/memory.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "requant/plugin/format.h"

namespace requant {

std::shared_ptr<std::byte> AllocateAligned(size_t bytes) {
  // The kernel may promise more than it has, and then kill the process in place of an error.
  static const size_t physical_bytes =
      static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
  void* memory = nullptr;
  if (bytes > physical_bytes ||
      posix_memalign(&memory, kAlignment, std::max<size_t>(bytes, 1)) != 0) {
    Fail("cannot allocate {} MB of memory. Use a smaller batch or input", bytes / 1000000);
  }
  return {static_cast<std::byte*>(memory), [](std::byte* pointer) { std::free(pointer); }};
}

}  // namespace requant
