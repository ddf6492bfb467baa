// GCC aligns the stack of 64-bit Windows to 16 bytes, yet spills wider vectors there with moves
// that fault unless they are aligned (its bug 54412). These assembler macros put the unaligned
// move, which is as fast, in the place of each. Link-time optimization would part them from the
// code.
#ifndef INGOT_CPU_WINDOWS_STACK_H
#define INGOT_CPU_WINDOWS_STACK_H

#if defined(_WIN32) && defined(__x86_64__) && !defined(__clang__)
#define INGOT_REPLACE(aligned, unaligned) \
  __asm__(".macro " #aligned " operands:vararg\n" #unaligned " \\operands\n.endm")
INGOT_REPLACE(vmovaps, vmovups);
INGOT_REPLACE(vmovapd, vmovupd);
INGOT_REPLACE(vmovdqa, vmovdqu);
INGOT_REPLACE(vmovdqa32, vmovdqu32);
INGOT_REPLACE(vmovdqa64, vmovdqu64);
#undef INGOT_REPLACE
#endif

#endif
