#include "calls.h"

#include <cstdlib>
#include <set>

#include "violation.h"

namespace emulator {
namespace {

template <typename Number>
void read_variable(const char* name, Number& setting) {
  if (const char* text = std::getenv(name)) setting = std::strtoll(text, nullptr, 10);
}

/// Never destroyed, since the program's static objects may release handles at exit.
std::set<const void*>& objects() {
  static auto* const objects = new std::set<const void*>();
  return *objects;
}

}  // namespace

Counters& counters() {
  static Counters counters;
  return counters;
}

Settings& settings() {
  static Settings settings = [] {
    Settings first;
    read_variable("CUDA_HARNESS_DEVICES", first.devices);
    read_variable("CUDA_HARNESS_MEMORY", first.memory_bytes);
    read_variable("CUDA_HARNESS_FAILING_CALL", first.failing_call);
    read_variable("CUDA_HARNESS_ALGORITHMS", first.has_algorithms);
    read_variable("CUDA_HARNESS_CAPABILITY", first.capability);
    read_variable("CUDA_HARNESS_MULTIPROCESSORS", first.multiprocessors);
    return first;
  }();
  return settings;
}

std::unique_lock<std::recursive_mutex> enter() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

bool is_failing_call() { return ++counters().calls == settings().failing_call; }

void add_object(const void* handle) {
  objects().insert(handle);
  ++counters().live_objects;
}

void require_object(const void* handle) {
  if (!objects().contains(handle)) violation("%p is not a live handle", handle);
}

void remove_object(const void* handle) {
  require_object(handle);
  objects().erase(handle);
  --counters().live_objects;
}

int& current_device() {
  thread_local int device = 0;
  return device;
}

}  // namespace emulator
