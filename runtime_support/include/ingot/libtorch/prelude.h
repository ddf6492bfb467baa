// The headers of libtorch that every model which calls it needs. They are most of such a model's
// build, so this file includes nothing of Ingot's and can be precompiled once for all models.
#ifndef INGOT_LIBTORCH_PRELUDE_H
#define INGOT_LIBTORCH_PRELUDE_H

#include <ATen/core/IListRef.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/scalar_tensor_ops.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/InferenceMode.h>

#endif
