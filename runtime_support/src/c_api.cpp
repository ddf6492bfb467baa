// Checks the arguments of C callers, for whom no compiler does it.
#include <ingot/c_api.h>

#include <cstring>
#include <iterator>

namespace ingot::INGOT_ABI::c_api {
namespace {

constexpr ErrorCode kRefused = ErrorCode::kInvalidInput;

// A status is the number of an error code.
static_assert(INGOT_INVALID_INPUT == static_cast<int>(ErrorCode::kInvalidInput) &&
              INGOT_INVALID_WEIGHTS == static_cast<int>(ErrorCode::kInvalidWeights) &&
              INGOT_INVALID_MEMORY == static_cast<int>(ErrorCode::kInvalidMemory) &&
              INGOT_UNSUPPORTED_CPU == static_cast<int>(ErrorCode::kUnsupportedCpu) &&
              INGOT_OUT_OF_MEMORY == static_cast<int>(ErrorCode::kOutOfMemory) &&
              INGOT_FAULT == static_cast<int>(ErrorCode::kFault) &&
              INGOT_DEVICE == static_cast<int>(ErrorCode::kDevice) &&
              INGOT_INTERRUPTED == static_cast<int>(ErrorCode::kInterrupted));
static_assert(sizeof(Error) <= sizeof(ingot_error), "any message must fit");

const char* dtype_name(ingot_dtype dtype) {
  static constexpr const char* kNames[] = {
      "bool",   "uint8",   "int8",     "int16",   "int32",   "int64",     "uint16",    "uint32",
      "uint64", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};
  return static_cast<std::size_t>(dtype) < std::size(kNames) ? kNames[dtype] : "unknown";
}

Error check_input(const ingot_value_info& expected, const ingot_tensor& input) {
  if (input.dtype != expected.dtype) {
    return Error::make(kRefused, "%s: the type is %s, but must be %s", expected.name,
                       dtype_name(input.dtype), dtype_name(expected.dtype));
  }
  if (input.rank != expected.rank) {
    return Error::make(kRefused, "%s: the rank is %d, but must be %d", expected.name,
                       static_cast<int>(input.rank), static_cast<int>(expected.rank));
  }
  if (input.rank > 0 && input.shape == nullptr) {
    return Error::make(kRefused, "%s: the shape is null", expected.name);
  }
  for (int axis = 0; axis < input.rank; ++axis) {
    if (fits_index(input.shape[axis])) continue;
    return Error::make(kRefused, "%s: dimension %d is %lld, which this machine cannot count to",
                       expected.name, axis, as_long(input.shape[axis]));
  }
  if (expected.is_scalar != 0 && input.data == nullptr) {
    return Error::make(kRefused, "%s: the data is null", expected.name);
  }
  return {};
}

/// `role` is "input" or "output".
Error check_array(const char* method, const char* role, const ingot_tensor* tensors,
                  std::size_t count, std::size_t expected) {
  if (count != expected) {
    return Error::make(kRefused, "%s: %s_count is %llu, but must be %llu", method, role,
                       static_cast<unsigned long long>(count),
                       static_cast<unsigned long long>(expected));
  }
  if (count > 0 && tensors == nullptr) return Error::make(kRefused, "%ss is null", role);
  return {};
}

}  // namespace

ingot_status report(const Error& error, ingot_error* destination) {
  if (destination != nullptr) {
    std::memcpy(destination->message, error.message(), std::strlen(error.message()) + 1);
  }
  return static_cast<ingot_status>(error.code());
}

Error check_present(NamedPointer argument) {
  if (argument.pointer == nullptr) return Error::make(kRefused, "%s is null", argument.name);
  return {};
}

Error check_handle(NamedPointer handle, const ingot_model_info& model) {
  if (handle.pointer == nullptr) return check_present(handle);
  const ingot_model_info* owner = static_cast<const Handle*>(handle.pointer)->model;
  if (owner == &model) return {};
  return Error::make(kRefused, "%s is a handle of the model %s, not of %s", handle.name,
                     owner->name, model.name);
}

Result<RunnerOptions> runner_options(const ingot_runner_options* options) {
  RunnerOptions settings;
  if (options == nullptr) return settings;
  settings.threads = options->threads;
  settings.seed = options->seed;
  if (options->threads >= 0) return settings;
  return Error::make(kRefused, "threads is %d, but must be at least 0",
                     static_cast<int>(options->threads));
}

Error check_inputs(const ingot_model_info& model, std::size_t method, const ingot_tensor* inputs,
                   std::size_t count) {
  if (method >= model.method_count) {
    return Error::make(kRefused, "%s has no method number %llu", model.name,
                       static_cast<unsigned long long>(method));
  }
  const ingot_method_info& called = model.methods[method];
  if (Error error = check_array(called.name, "input", inputs, count, called.input_count)) {
    return error;
  }
  for (std::size_t index = 0; index < count; ++index) {
    if (Error error = check_input(called.inputs[index], inputs[index])) return error;
  }
  return {};
}

Error check_outputs(const ingot_method_info& method, const ingot_tensor* outputs,
                    std::size_t count) {
  return check_array(method.name, "output", outputs, count, method.output_count);
}

Error no_memory_for_handle() {
  return Error::make(ErrorCode::kOutOfMemory, "out of memory for a handle");
}

}  // namespace ingot::INGOT_ABI::c_api
