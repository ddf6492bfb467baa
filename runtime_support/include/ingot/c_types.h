// The types that the C interfaces of all models share. Each model's header holds a copy.
#ifndef INGOT_C_TYPES_1_H
#define INGOT_C_TYPES_1_H
// NOLINTBEGIN(modernize-use-using, readability-identifier-naming)

#include <stddef.h>
#include <stdint.h>

/// A model's parameters. They never change, so any number of runners and threads may share them.
typedef struct ingot_weights ingot_weights;
/// A model's memory, state and threads, for one caller at a time.
typedef struct ingot_runner ingot_runner;

typedef int32_t ingot_status;
enum {
  INGOT_OK = 0,
  INGOT_INVALID_INPUT = 1,    ///< An argument is null, or not what the model was exported for.
  INGOT_INVALID_WEIGHTS = 2,  ///< The weights are missing, damaged or those of another model.
  INGOT_INVALID_MEMORY = 3,   ///< A block for the state has the wrong size, or is another model's.
  INGOT_UNSUPPORTED_CPU = 4,  ///< None of the instruction sets that were built runs here.
  INGOT_OUT_OF_MEMORY = 5,
  INGOT_FAULT = 6,       ///< PyTorch would have raised, as for an index out of range.
  INGOT_DEVICE = 7,      ///< There is no usable GPU, or CUDA or one of its libraries failed.
  INGOT_INTERRUPTED = 8  ///< The caller has stopped a loop.
};

/// Receives one line of text that ends in a zero byte. After a success the line is empty.
typedef struct ingot_error {
  char message[512];
} ingot_error;

/// Elements are laid out as in PyTorch. A bool is one byte, 0 or 1.
typedef int32_t ingot_dtype;
enum {
  INGOT_BOOL = 0,
  INGOT_UINT8 = 1,
  INGOT_INT8 = 2,
  INGOT_INT16 = 3,
  INGOT_INT32 = 4,
  INGOT_INT64 = 5,
  INGOT_UINT16 = 6,
  INGOT_UINT32 = 7,
  INGOT_UINT64 = 8,
  INGOT_FLOAT16 = 9,
  INGOT_BFLOAT16 = 10,
  INGOT_FLOAT32 = 11,
  INGOT_FLOAT64 = 12,
  INGOT_COMPLEX64 = 13,
  INGOT_COMPLEX128 = 14
};

/// Dense and row-major. Python's bool, int and float are a bool, int64 and float64 of rank 0.
typedef struct ingot_tensor {
  void* data;  ///< Written to only if it is an input that the model mutates.
  ingot_dtype dtype;
  int32_t rank;
  const int64_t* shape;  ///< May be null if the rank is 0.
} ingot_tensor;

typedef struct ingot_runner_options {
  int32_t threads;  ///< The caller's counts. Zero means one for each CPU that the process may use.
  uint64_t seed;    ///< Decides all the random numbers that the model draws.
} ingot_runner_options;

/// Only for a model that was compiled for CUDA.
typedef struct ingot_cuda_options {
  /// A cudaStream_t that outlives the runner; null is the default one.
  struct CUstream_st* stream;
  int32_t host_outputs;  ///< Each call waits for its work, and its outputs are on the host.
  int32_t allow_tf32;    ///< Products may round float32 operands to 10 bits of mantissa.
  uint64_t seed;
} ingot_cuda_options;

/// The size of a dimension, or the value of an int. It is fixed if `min` equals `max`.
typedef struct ingot_size_info {
  int64_t min, max;  ///< Inclusive. INT64_MIN and INT64_MAX stand for no bound.
  /// In terms of the inputs, as in "x.shape[0] + 1". Null if the size is fixed or set by the data.
  const char* formula;
} ingot_size_info;

/// An input or an output.
typedef struct ingot_value_info {
  const char* name;  ///< The keys that lead to it, joined by dots: "batch.pair.0".
  ingot_dtype dtype;
  int32_t rank;
  int32_t is_scalar;   ///< Whether Python has a bool, int or float here, and no tensor.
  int32_t is_mutated;  ///< Whether a call writes to this input.
  /// One for each dimension of a tensor, or one for the value of an int. Otherwise null.
  const ingot_size_info* sizes;
} ingot_value_info;

enum {
  INGOT_NODE_VALUE = 0,     ///< An input or an output.
  INGOT_NODE_OMITTED = 1,   ///< None, a string, or an input that export made constant.
  INGOT_NODE_SEQUENCE = 2,  ///< A tuple or a list.
  INGOT_NODE_RECORD = 3     ///< A dict, a named tuple, a dataclass, or a method's arguments.
};

/// How values are nested in Python.
typedef struct ingot_node_info {
  int32_t kind;
  int32_t value;           ///< The place of a value among the inputs or outputs; otherwise -1.
  const char* key;         ///< In the record that holds this node; otherwise null.
  const char* class_name;  ///< Of a record that has one; otherwise null.
  size_t child_count;
  const struct ingot_node_info* children;
} ingot_node_info;

typedef struct ingot_method_info {
  const char* name;
  size_t input_count;
  const ingot_value_info* inputs;
  size_t output_count;
  const ingot_value_info* outputs;
  size_t condition_count;
  const char* const* conditions;  ///< What else sizes must satisfy, as in "x.shape[1] % 2 == 0".
  const ingot_node_info* input_tree;
  const ingot_node_info* output_tree;
} ingot_method_info;

typedef struct ingot_model_info {
  const char* name;
  size_t method_count;
  const ingot_method_info* methods;
  size_t state_bytes;
} ingot_model_info;

// NOLINTEND(modernize-use-using, readability-identifier-naming)
#endif
