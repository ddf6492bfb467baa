#include "board.h"

#include <algorithm>

// board.ld places these.
extern "C" char data_begin[], data_end[], data_in_flash[], stack_limit[], stack_top[];

namespace {

constexpr char kUnusedStack = 0x5a;
constexpr std::uint32_t kMostTicks = 0xffffff;
constexpr std::uintptr_t kCoprocessorAccess = 0xe000ed88;
constexpr std::uintptr_t kTickControl = 0xe000e010, kTickReload = 0xe000e014,
                         kTickValue = 0xe000e018;

volatile std::uint32_t& word_at(std::uintptr_t address) {
  return *reinterpret_cast<volatile std::uint32_t*>(address);
}

enum class Request { kWrite = 0x04, kExit = 0x18 };

void ask_host(Request request, std::uintptr_t argument) {
  register auto r0 __asm__("r0") = request;
  register auto r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

void stop(bool is_well) {
  constexpr std::uintptr_t kApplicationExit = 0x20026, kRunTimeError = 0x20023;
  ask_host(Request::kExit, is_well ? kApplicationExit : kRunTimeError);
}

void fault() { stop(false); }

void reset() {
  word_at(kCoprocessorAccess) = 0xf << 20;  // Turns on the floating-point unit.
  std::copy_n(data_in_flash, data_end - data_begin, data_begin);
  std::fill(data_end, stack_limit, 0);
  std::fill(stack_limit, stack_top - 256, kUnusedStack);
  word_at(kTickReload) = kMostTicks;
  word_at(kTickControl) = 0x5;  // Counts the processor's clock, with no interrupt.
  stop(run_program());
}

struct Vectors {
  char* stack;
  void (*handlers[3])();
};
[[gnu::used, gnu::section(".vectors")]] const Vectors kVectors = {stack_top, {reset, fault, fault}};

}  // namespace

namespace board {

void print(const char* text) { ask_host(Request::kWrite, reinterpret_cast<std::uintptr_t>(text)); }

void print(std::uint32_t number) {
  if (number >= 10) print(number / 10);
  const char digit[] = {static_cast<char>('0' + number % 10), '\0'};
  print(digit);
}

std::uint32_t take_ticks() {
  const std::uint32_t ticks = kMostTicks - word_at(kTickValue);
  word_at(kTickValue) = 0;
  return ticks;
}

std::uint32_t stack_bytes() {
  return stack_top -
         std::find_if(stack_limit, stack_top, [](char byte) { return byte != kUnusedStack; });
}

}  // namespace board
