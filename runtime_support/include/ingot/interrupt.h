// How a caller stops a loop of the model's that may never end.
#ifndef INGOT_INTERRUPT_H
#define INGOT_INTERRUPT_H

#include <ingot/version.h>

namespace ingot::INGOT_ABI {

/// A call that is in a `while_loop` asks `is_requested(context)`, on the caller's thread, about
/// every 50 ms, or every 32 turns where there is no clock. An answer other than zero ends it with
/// ErrorCode::kInterrupted.
struct Interrupt {
  int (*is_requested)(void* context) = nullptr;
  void* context = nullptr;
};

}  // namespace ingot::INGOT_ABI

#endif
