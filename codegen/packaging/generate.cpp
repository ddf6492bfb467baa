#include "codegen/packaging/generate.h"

#include "codegen/clang/format.h"
#include "codegen/interface/c_api_printer.h"
#include "codegen/interface/embedded_weights.h"
#include "codegen/interface/header_printer.h"
#include "codegen/interface/interface.h"
#include "codegen/interface/js_printer.h"
#include "codegen/packaging/source_printer.h"

namespace ingot::compiler {

GeneratedSource generate_source(const Plan& plan, const std::string& name,
                                const SourceOptions& options) {
  const Interface interface = describe_interface(plan.program, name);
  const bool embeds_weights = options.embedded_weights.has_value();
  GeneratedSource generated = {
      .header = format_cpp(print_header(plan, interface, embeds_weights)),
      .source = format_cpp(print_source(plan, interface, options.announces_steps))};
  if (embeds_weights)
    generated.source += print_embedded_weights(plan, interface, *options.embedded_weights);
  if (options.has_c_api) {
    generated.c_header = format_cpp(print_c_header(interface, embeds_weights));
    generated.source += format_cpp(print_c_definitions(interface, embeds_weights));
  }
  if (options.has_js) {
    generated.source += print_js_definitions(interface);
    generated.js_module = print_js_module(interface, embeds_weights);
    generated.js_types = print_js_types(interface);
  }
  return generated;
}

}  // namespace ingot::compiler
