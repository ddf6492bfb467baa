// What the stand-ins for CUDA's functions have in common.
#pragma once

#include <mutex>

#include "control.h"

namespace emulator {

/// One host thread at a time is inside the harness.
std::unique_lock<std::recursive_mutex> enter();

/// Counts a call, and says whether it is the one that is to fail.
bool is_failing_call();

/// Runs `body` unless this call is to fail.
template <typename Status, typename Body>
Status counted_call(Status failure, Body body) {
  const auto lock = enter();
  return is_failing_call() ? failure : body();
}

void add_object(const void* handle);
/// Reports a violation unless the handle was made and has not been destroyed.
void require_object(const void* handle);
void remove_object(const void* handle);

template <typename Object>
Object* create(Object value = {}) {
  auto* object = new Object(std::move(value));
  add_object(object);
  return object;
}

template <typename Object>
Object& object_of(void* handle) {
  require_object(handle);
  return *static_cast<Object*>(handle);
}

template <typename Object>
void destroy(void* handle) {
  const auto lock = enter();
  remove_object(handle);
  delete static_cast<Object*>(handle);
}

/// Of the calling thread.
int& current_device();

}  // namespace emulator
