#include "compiler/cli/precision_options.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstdio>

#include "compiler/analysis/error_budget.h"
#include "compiler/analysis/figures.h"
#include "compiler/ir/precision.h"

namespace ingot::compiler {
namespace {

std::string for_shell(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '=';
  };
  if (std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char c : printable(word))
    quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

void add_precision(CLI::App& command, const std::string& name, Precision& precision,
                   const std::map<std::string, Precision>& choices,
                   const std::string& description) {
  const auto set = [&precision](const std::string& choice) {
    precision = precisions_by_name().at(choice);
  };
  command.add_option_function<std::string>(name, set, description)
      ->default_str("archive")
      ->check(CLI::IsMember(choices));
}

}  // namespace

void add_precision_options(CLI::App& command, ModelOptions& model) {
  std::map<std::string, Precision> choices = precisions_by_name();
  add_precision(command, "--precision", model.pipeline.precision, choices,
                "Of the layers' weights");
  command
      .add_option("--keep", model.pipeline.kept_modules, "In float32, or in the precision given")
      ->type_name("MODULE[=PRECISION]")
      ->allow_extra_args(false);
  choices.erase("fp32");
  choices.erase("int4");
  add_precision(command, "--cache-precision", model.pipeline.cache_precision, choices,
                "Of a cache of keys and values");
  CLI::Option* inputs = command
                            .add_option("--calibrate", model.calibration.inputs,
                                        "Real inputs, to fit int8 convolutions and int4 layers to")
                            ->type_name("FILE");
  command
      .add_option("--calibrate-method", model.calibration.methods,
                  "Which model of the archive takes them")
      ->type_name("NAME")
      ->needs(inputs)
      ->allow_extra_args(false);
  command
      .add_option("--max-error", model.max_error,
                  "Widen the layers that keep those inputs' results within it")
      ->type_name("ERROR")
      ->needs(inputs);
}

void settle_precisions(const CLI::App& command, ModelOptions& model) {
  const std::size_t methods = model.calibration.methods.size();
  if (methods > 1 && methods != model.calibration.inputs.size())
    throw CLI::ValidationError(
        "give --calibrate-method once, or once for each file of --calibrate");
  model.pipeline.is_calibrated = !model.calibration.inputs.empty();
  if (!model.max_error) return;
  if (!(*model.max_error > 0))
    throw CLI::ValidationError("--max-error must be a number above zero");
  if (command.get_name() == "repack")
    throw CLI::ValidationError(
        "built code has its precisions; in place of --max-error, give the --keep options that it "
        "printed");
  if (!is_narrow(model.pipeline.precision)) model.pipeline.precision = Precision::kInt8;
  const PrecisionChoice choice = choose_within_error(model);
  std::string options = fmt::format("--precision {}", name_of(model.pipeline.precision));
  std::ranges::copy(choice.kept, std::back_inserter(model.pipeline.kept_modules));
  for (const std::string& kept : model.pipeline.kept_modules)
    options += " --keep " + for_shell(kept);
  // What the other commands print may be JSON.
  const bool is_text = command.get_name() == "compile" || command.get_name() == "verify";
  fmt::print(is_text ? stdout : stderr, "the error is {:.2g} with\n  {}\n", choice.error, options);
}

}  // namespace ingot::compiler
