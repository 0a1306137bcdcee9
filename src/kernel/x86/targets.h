#pragma once

// Only marked functions are compiled for an instruction set, and never a whole file: the linker
// could otherwise pick that file's copy of a shared inline function for CPUs without it.

#ifdef __x86_64__
#define REQUANT_AVX2 __attribute__((target("avx2")))
#define REQUANT_AVX_VNNI __attribute__((target("avx2,avxvnni")))
#define REQUANT_AVX512 __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl")))
#define REQUANT_AVX512_VNNI __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")))
#else
#define REQUANT_AVX2  // Portable code includes the x86 headers for their types.
#endif
