// An untyped way into a generated model, through which `ingot run` and `ingot bench` call it.
// Products use the typed header instead.
#ifndef INGOT_HARNESS_H
#define INGOT_HARNESS_H

#include <ingot/index.h>

namespace ingot::INGOT_ABI {

/// A tensor or a scalar, whose type and rank the signature gives. A scalar is one bool, int64 or
/// double at `data`.
struct UntypedView {
  void* data = nullptr;
  const Index* shape = nullptr;
};

/// Owns a model's weights and one runner. Functions that can fail return a message, or null; the
/// message and the outputs stay valid until the next call.
class Harness {
 public:
  Harness() = default;
  Harness(const Harness&) = delete;
  Harness& operator=(const Harness&) = delete;
  virtual ~Harness() = default;

  virtual const char* open(const char* weights_path, int threads) = 0;
  /// Both arrays have an entry for each leaf of the signature, those left out of the typed
  /// interface included.
  virtual const char* call(int method, const UntypedView* inputs, UntypedView* outputs) = 0;
  virtual void reset() = 0;
};

}  // namespace ingot::INGOT_ABI

/// The caller deletes the result.
extern "C" __attribute__((visibility("default"))) ingot::Harness* ingot_make_harness();

#endif
