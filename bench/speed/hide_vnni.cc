// Preloaded into a process, this makes the CPU look as if it had AVX2 and nothing wider. ONNX
// Runtime has no setting for that. Linux is asked to trap CPUID, and the handler gives the edited
// answer.

#ifdef __x86_64__

#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>

namespace {

bool TrapCpuid(bool traps) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, traps ? 0 : 1) == 0; }

void Answer(int number, siginfo_t* fault, void* context) {
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const auto* instruction = reinterpret_cast<const void*>(registers[REG_RIP]);
  if (fault->si_code != SI_KERNEL || std::memcmp(instruction, "\x0F\xA2", 2) != 0) {
    static_cast<void>(std::signal(number, SIG_DFL));  // A real fault, which now happens again.
    return;
  }
  const auto leaf = static_cast<unsigned>(registers[REG_RAX]);
  const auto part = static_cast<unsigned>(registers[REG_RCX]);
  unsigned a = 0, b = 0, c = 0, d = 0;
  TrapCpuid(false);
  __cpuid_count(leaf, part, a, b, c, d);
  TrapCpuid(true);
  if (leaf == 7 && part == 0) {
    b &=
        ~(bit_AVX512F | bit_AVX512DQ | bit_AVX512IFMA | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL);
    c &= ~(bit_AVX512VBMI | bit_AVX512VBMI2 | bit_AVX512VNNI | bit_AVX512BITALG |
           bit_AVX512VPOPCNTDQ);
    d &= ~(0xFU << 22);  // AMX, and AVX-512's float16.
  }
  if (leaf == 7 && part == 1) a = d = 0;  // AVX-VNNI, bfloat16 and all that is newer.
  registers[REG_RAX] = a;
  registers[REG_RBX] = b;
  registers[REG_RCX] = c;
  registers[REG_RDX] = d;
  registers[REG_RIP] += 2;
}

__attribute__((constructor)) void Start() {
  struct sigaction action {};
  action.sa_sigaction = Answer;
  action.sa_flags = SA_SIGINFO;
  if (sigaction(SIGSEGV, &action, nullptr) == 0 && TrapCpuid(true)) return;
  std::perror("Error: this CPU cannot hide its features. Leave out --avx2");
  _exit(1);
}

}  // namespace

#endif
