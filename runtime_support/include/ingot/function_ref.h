// A reference to a callable: two pointers, no allocation.
#ifndef INGOT_FUNCTION_REF_H
#define INGOT_FUNCTION_REF_H

#include <ingot/version.h>

namespace ingot::INGOT_ABI {

template <typename Signature>
class FunctionRef;

/// The callable must outlive the reference, as a lambda written in an argument list does.
template <typename Result, typename... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  template <typename Callable>
  FunctionRef(const Callable& callable)  // NOLINT(google-explicit-constructor)
      : callable_(&callable), invoke_([](const void* target, Arguments... arguments) -> Result {
          return (*static_cast<const Callable*>(target))(arguments...);
        }) {}

  Result operator()(Arguments... arguments) const { return invoke_(callable_, arguments...); }

 private:
  const void* callable_;
  Result (*invoke_)(const void*, Arguments...);
};

}  // namespace ingot::INGOT_ABI

#endif
