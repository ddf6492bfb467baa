// The context of every test that makes none of its own.
#include "compiler/ir/context.h"

namespace {
const ingot::compiler::CompilerContext kContext;
}
