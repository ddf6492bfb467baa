// How the passes find attention's masks.
#pragma once

#include "compiler/ir/loops.h"

namespace ingot::compiler {

/// The epilogue with which the step maps scores, if it is attention. Its columns are the keys.
inline const Epilogue* score_map(const Step& step) {
  const auto* call = std::get_if<Call>(&step.action);
  const bool has_map = call && call->epilogue && std::holds_alternative<Attention>(call->kernel);
  return has_map ? &*call->epilogue : nullptr;
}

}  // namespace ingot::compiler
