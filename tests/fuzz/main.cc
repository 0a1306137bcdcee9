// libFuzzer's entry points. REQUANT_FUZZ_TARGET chooses the reader; without it, all are listed.
// Its seeds are written into the folder REQUANT_FUZZ_SEEDS. REQUANT_FUZZ_ERRORS prints refusals.

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <utility>

#include "fuzz/target.h"
#include "requant/plugin/format.h"
#include "support/temp_folder.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace requant::fuzz {
namespace {

std::map<std::string, Target>& Targets() {
  static std::map<std::string, Target> targets;
  return targets;
}

const Target* chosen = nullptr;

void WriteSeeds(const std::string& folder) {
  int count = 0;
  for (const std::string& seed : chosen->seeds()) {
    std::ofstream(Format("{}/{:04}", folder, count++), std::ios::binary) << seed;
  }
}

void ChooseTarget() {
  const char* name = std::getenv("REQUANT_FUZZ_TARGET");
  if (name == nullptr || *name == '\0') {
    for (const auto& [known, target] : Targets()) std::puts(known.c_str());
    std::exit(0);
  }
  if (Targets().count(name) == 0) Fail("there is no fuzz target '{}'", name);
  chosen = &Targets().at(name);
  if (const char* folder = std::getenv("REQUANT_FUZZ_SEEDS")) WriteSeeds(folder);
}

}  // namespace

Registration::Registration(Target target) {
  const std::string name = target.name;
  Targets().emplace(name, std::move(target));
}

std::string Store(const std::string& name, const std::string& bytes) {
  static const test::TempFolder folder;
  const std::string path = folder / name;
  std::remove(path.c_str());  // A file that is cut to nothing and written again waits for the disk.
  return folder.Write(name, bytes);
}

}  // namespace requant::fuzz

using requant::fuzz::chosen;

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  setenv("REQUANT_THREADS", "1", 1);
  requant::fuzz::ChooseTarget();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    chosen->read({data, data + size});
  } catch (const requant::Error& error) {
    if (std::getenv("REQUANT_FUZZ_ERRORS") != nullptr) std::fprintf(stderr, "%s\n", error.what());
  }
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  requant::fuzz::Dice dice(seed);
  if (chosen->mutate && !dice.OneIn(16)) {
    const auto changed = chosen->mutate({data, data + size}, dice);
    if (changed && changed->size() <= max_size) {
      return changed->copy(reinterpret_cast<char*>(data), max_size);
    }
  }
  return LLVMFuzzerMutate(data, size, max_size);
}
