// The compiler as a library.
#include "compiler/driver/pipeline.h"

#include <catch2/catch_test_macros.hpp>
#include <future>

#include "codegen/packaging/generate.h"
#include "compiler/frontend/archive.h"
#include "compiler/ir/context.h"

namespace ingot::compiler {
namespace {

std::string source_in_new_context() {
  const CompilerContext context;
  const Compilation compilation =
      compile(read_archive(INGOT_TESTS_DIR "/compiler/frontend/archives/control_flow.pt2"), {});
  return generate_source(compilation.plan, "model").source;
}

TEST_CASE("each context gives the same source, on any thread") {
  const std::string first = source_in_new_context();
  CHECK(first.find("Runner::forward") != std::string::npos);
  auto beside = std::async(std::launch::async, source_in_new_context);
  CHECK(source_in_new_context() == first);
  CHECK(beside.get() == first);
}

TEST_CASE("a context frees what it holds") {
  struct Held {
    std::shared_ptr<int> number = std::make_shared<int>();
  };
  std::weak_ptr<int> watched;
  {
    const CompilerContext context;
    watched = CompilerContext::state<Held>().number;
    CHECK(!watched.expired());
  }
  CHECK(watched.expired());
}

}  // namespace
}  // namespace ingot::compiler
