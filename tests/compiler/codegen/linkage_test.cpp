// Single files are cut from the support library whatever its layout is.
#include "codegen/packaging/single_file/linkage.h"

#include <catch2/catch_test_macros.hpp>

#include "codegen/text/tokens.h"

namespace ingot::compiler {
namespace {

constexpr std::string_view kSource = R"(namespace ingot::v1 { namespace { int local ( ) { return
    helper ( '}' , 1'000 ) ; } } /* int hidden() {} */ struct S { int f ( ) ; } ;
    Thing :: Thing ( ) : a_ { 1 } , b_ { 2 } { } template < int N > void generic ( ) { }
    const char * exported ( int x = { } ) { return name ( "namespace {" ) ; } })";

/// The tokens with `gap` between them.
std::string laid_out(std::string_view source, const char* gap) {
  std::string text;
  for (const std::string_view token : tokens_of(source)) text.append(token) += gap;
  return text;
}

TEST_CASE("linkage does not depend on layout") {
  for (const char* gap : {" ", "\n", "  // }\n\t", "\n#define OPEN {\n"}) {
    const std::string source = laid_out(kSource, gap);
    CHECK(exported_functions(source) == std::set<std::string>{"Thing", "exported"});
    CHECK(called_functions(source) == std::set<std::string>{"f", "helper", "name"});
    const std::string shared = laid_out(with_shared_linkage(source), " ");
    CHECK(shared.find("; INGOT_SHARED Thing : : Thing") != std::string::npos);
    CHECK(shared.find("} INGOT_SHARED const char") != std::string::npos);
    CHECK(tokens_of(shared).size() == tokens_of(source).size() + 2);
    const std::string internal = laid_out(with_internal_linkage(source), " ");
    CHECK(internal.find("; } struct S") != std::string::npos);
    CHECK(internal.ends_with("; } } } "));
  }
}

}  // namespace
}  // namespace ingot::compiler
