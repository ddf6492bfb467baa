// The instruction sets that code is built for, and the choice among them at run time.
#ifndef INGOT_CPU_ISA_H
#define INGOT_CPU_ISA_H

#include <ingot/cpu/instruction_sets.h>
#include <ingot/version.h>

#include <initializer_list>

#define INGOT_JOIN(a, b) INGOT_JOIN_EXPANDED(a, b)
#define INGOT_JOIN_EXPANDED(a, b) a##b
#define INGOT_PRAGMA(words) _Pragma(#words)

// What the row of INGOT_TARGET says.
#define INGOT_TARGET_ROW(ROW) INGOT_JOIN(INGOT_ISA_, INGOT_TARGET)(ROW, )
#define INGOT_NAMESPACE_IN(x, name, ...) name
#define INGOT_SWITCH_IN(x, name, enumerator, NAME, ...) INGOT_WITH_##NAME
#define INGOT_HEADER_IN(x, name, enumerator, NAME, header, runs) header
#define INGOT_TARGET_NAMESPACE INGOT_TARGET_ROW(INGOT_NAMESPACE_IN)
#define INGOT_TARGET_HEADER INGOT_TARGET_ROW(INGOT_HEADER_IN)

// A header of vectors may let its region use more than the command line does.
#ifdef __clang__
#define INGOT_BEGIN_FEATURES(list) \
  INGOT_PRAGMA(clang attribute push(__attribute__((target(list))), apply_to = function))
#define INGOT_END_FEATURES _Pragma("clang attribute pop")
#else
#define INGOT_BEGIN_FEATURES(list) _Pragma("GCC push_options") INGOT_PRAGMA(GCC target(list))
#define INGOT_END_FEATURES _Pragma("GCC pop_options")
#endif

/// The `name` in the namespace of the fastest instruction set, up to `isa`, that is built.
#define INGOT_FOR_ISA(isa, name) \
  (*::ingot::fastest_up_to(isa, {INGOT_EACH_ISA(INGOT_IF_BUILT, name)}))
#define INGOT_IF_BUILT(x, name, enumerator, NAME, ...) \
  INGOT_JOIN(INGOT_IF_BUILT_, INGOT_WITH_##NAME)(x, name, enumerator)
#define INGOT_IF_BUILT_0(x, name, enumerator)
#define INGOT_IF_BUILT_1(x, name, enumerator) \
  ::ingot::built_for(::ingot::Isa::enumerator, &::ingot::name::x),

namespace ingot::INGOT_ABI {

#define INGOT_ENUMERATOR_IN(x, name, enumerator, ...) enumerator,
/// From slowest to fastest.
enum class Isa { INGOT_EACH_ISA(INGOT_ENUMERATOR_IN, ) };

/// The fastest set that this CPU and its operating system run. The environment variable INGOT_ISA,
/// read on the first call, caps it if it holds a set's name.
Isa best_isa();

/// That of its namespace, such as "avx2".
const char* isa_name(Isa isa);

template <typename T>
struct BuiltFor {
  Isa isa;
  T* entity;
};

template <typename T>
BuiltFor<T> built_for(Isa isa, T* entity) {
  return {isa, entity};
}

/// The slowest, if none is slow enough.
template <typename T>
T* fastest_up_to(Isa limit, std::initializer_list<BuiltFor<T>> choices) {
  T* fastest = choices.begin()->entity;
  for (const BuiltFor<T>& choice : choices) {
    if (choice.isa <= limit) fastest = choice.entity;
  }
  return fastest;
}

}  // namespace ingot::INGOT_ABI

#endif
