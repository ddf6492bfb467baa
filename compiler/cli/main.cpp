// The `ingot` executable: its arguments, and the exit status of each way to fail.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "codegen/text/identifiers.h"
#include "compiler/cli/commands.h"
#include "compiler/cli/precision_options.h"
#include "compiler/ir/context.h"
#include "compiler/ir/error.h"
#include "compiler/system/configuration.h"
#include "compiler/system/progress.h"
#include "compiler/system/signals.h"
#include "compiler/system/toolchain.h"

namespace ingot::compiler {
namespace {

constexpr int kFailure = 1, kBadUsage = 2;
constexpr std::string_view kPrefix = "ingot: ";

/// Whatever any command takes. Only one runs.
struct Arguments {
  ModelOptions model;
  CallOptions calls;
  CompileOptions compile;
  RepackOptions repack;
  RunOptions run;
  std::filesystem::path built_weights;
  BenchOptions bench;
  VerifyOptions verify;
  InspectOptions inspect;
  bool as_markdown = false;
};

/// Leaves room in a file's name for what is added to it.
constexpr std::size_t kMaxNameLength = 200;

std::string check_name(const std::string& name) {
  const auto is_allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  const bool is_valid = !name.empty() && std::ranges::all_of(name, is_allowed);
  if (name.size() > kMaxNameLength)
    return fmt::format("must have at most {} characters", kMaxNameLength);
  return is_valid ? "" : "must be made of letters, digits and underscores";
}

std::string check_amount(const std::string& text) {
  const double amount = std::strtod(text.c_str(), nullptr);
  return std::isfinite(amount) && amount >= 0 ? "" : "must be a number, and not negative";
}

std::string check_rename(const std::string& text) {
  return text.find('=') != std::string::npos ? "" : "must be OLD=NEW";
}

std::string check_path(const std::string& text) { return text.empty() ? "must not be empty" : ""; }

void save_memory(PipelineOptions& pipeline) {
  if (pipeline.target.is_device) throw CLI::ValidationError("--least-memory is for the CPU");
  pipeline.target = small_cpu_target();
  pipeline.allows_winograd = false;
}

CLI::App* add_model_command(CLI::App& app, ModelOptions& model, const std::string& name,
                            const std::string& description) {
  CLI::App* command = app.add_subcommand(name, description);
  command->add_option("archive", model.archive, "A file from torch.export.save")
      ->type_name("MODEL.pt2")
      ->required();
  command->add_option("--name", model.name, "Of the files and namespace; the archive's by default")
      ->type_name("NAME")
      ->check(check_name);
  command->add_flag("--standalone", model.pipeline.standalone, "Fail if the code needs libtorch");
  command->add_flag_callback(
      "--no-winograd", [&] { model.pipeline.allows_winograd = false; },
      "Compute every convolution directly");
  command->add_flag("--least-memory")
      ->description("Give up speed and threads for the least RAM and code");
  command->add_flag_callback(
      "--no-folding", [&] { model.pipeline.allows_folding = false; },
      "Keep scales and batch norms out of the layers' weights");
  command->add_flag("--guard-arena", model.pipeline.guards_arena,
                    "Let AddressSanitizer see each intermediate tensor");
  command->add_option("--op-library", model.operator_libraries, "Registers custom operators")
      ->type_name("FILE")
      ->allow_extra_args(false);
  command
      ->add_option("--share-state", model.state_sharing.shared, "A buffer that the methods share")
      ->type_name("NAME")
      ->allow_extra_args(false);
  command
      ->add_option("--separate-state", model.state_sharing.separate,
                   "A buffer that each method has for itself")
      ->type_name("NAME")
      ->allow_extra_args(false);
  command->add_option("--kernels", model.pipeline.kernel_headers, "Declares kernels of your own")
      ->type_name("HEADER")
      ->allow_extra_args(false);
  command
      ->add_option("--kernel-flag", model.pipeline.kernel_flags, "For reading those, as -IFOLDER")
      ->type_name("FLAG")
      ->allow_extra_args(false);
  const auto set_target = [&model](const std::string& target) {
    model.pipeline.target = targets_by_name().at(target);
  };
  command->add_option_function<std::string>("--target", set_target, "What the code runs on")
      ->default_str("cpu")
      ->check(CLI::IsMember(targets_by_name()));
  add_precision_options(*command, model);
  command->add_option("--dump", model.pipeline.dump_folder, "Write the program after each stage")
      ->type_name("FOLDER");
  command->parse_complete_callback([&model, command] {
    if (model.name.empty())
      model.name = global_identifier_for(
          identifier_for(model.archive.stem().string()).substr(0, kMaxNameLength));
    if (command->get_option("--least-memory")->as<bool>()) save_memory(model.pipeline);
    settle_precisions(*command, model);
  });
  return command;
}

void add_call_options(CLI::App& command, CallOptions& calls) {
  command
      .add_option("--input", calls.inputs, "One call's inputs; by default the archive's samples")
      ->type_name("FILE")
      ->allow_extra_args(false);
  command.add_option("--method", calls.methods, "Which model of the archive to call")
      ->type_name("NAME")
      ->allow_extra_args(false);
  command.add_option("--threads", calls.threads, "0 means one for each CPU")
      ->capture_default_str()
      ->check(CLI::Range(0, 1024).description(""));
  command.add_flag("--tf32", calls.allows_tf32, "On CUDA, let products round float32 operands");
}

/// The number of calls that the options ask for.
std::size_t count_calls(const CallOptions& calls) {
  const std::size_t inputs = calls.inputs.size(), methods = calls.methods.size();
  if (inputs > 0 && methods > 1 && methods != inputs) {
    throw CLI::ValidationError("give --method once, or once for each --input");
  }
  return inputs > 0 ? inputs : std::max<std::size_t>(methods, 1);
}

void add_compile(CLI::App& app, Arguments& given) {
  CLI::App* command =
      add_model_command(app, given.model, "compile", "Write NAME.h, NAME.cpp and NAME.weights");
  command->add_option("-o,--output", given.compile.folder, "Where to write them")
      ->type_name("FOLDER")
      ->capture_default_str();
  command->add_flag("--single-file", given.compile.is_single_file,
                    "Put the support code that the model uses into its own files");
  CLI::Option* embed = command->add_flag("--embed-weights", given.compile.embeds_weights,
                                         "Build the weights file into the program");
  command
      ->add_flag("--embed-by-absolute-path", given.compile.embeds_by_absolute_path,
                 "Let an assembler find that file from any folder")
      ->needs(embed);
  command->add_flag("--c-api", given.compile.has_c_api, "Also write a C interface, NAME_c.h");
  command->add_flag(
      "--js", given.compile.has_js,
      "Also write NAME.mjs and NAME.d.mts, for WebAssembly; implies --c-api and --standalone");
  command->add_flag("--write-flags", given.compile.writes_flags,
                    "Also write NAME.cxxflags and NAME.ldflags, for libtorch and CUDA libraries");
  command->add_flag("-q,--quiet", given.compile.is_quiet, "Print only warnings and errors");
  command->callback([&] {
    if (given.compile.has_js) {
      if (given.model.pipeline.target.is_device) throw CLI::ValidationError("--js is for the CPU");
      given.compile.has_c_api = given.model.pipeline.standalone = true;
    }
    compile_command(given.model, given.compile);
  });
}

void add_repack(CLI::App& app, Arguments& given) {
  CLI::App* command = add_model_command(app, given.model, "repack",
                                        "Write a weights file for code that is already built");
  RepackOptions& repack = given.repack;
  CLI::Option* weights =
      command
          ->add_option(
              "--weights", repack.checkpoints,
              "A state_dict, or a weights file to migrate; by default the archive's values")
          ->type_name("SAFETENSORS|FOLDER|WEIGHTS")
          ->check(check_path)
          ->allow_extra_args(false);
  command->add_option("--rename", repack.renames, "Replace text in its keys")
      ->type_name("OLD=NEW")
      ->check(check_rename)
      ->needs(weights)
      ->allow_extra_args(false);
  command->add_option("--against", repack.shipped, "That code's NAME.cpp or NAME.weights, to check")
      ->type_name("FILE")
      ->check(check_path);
  command->add_option("-o,--output", repack.output, "The file to write; NAME.weights by default")
      ->type_name("FILE");
  command->add_flag("-q,--quiet", repack.is_quiet, "Print only warnings and errors");
  command->callback([&] { repack_command(given.model, given.repack); });
}

void add_run(CLI::App& app, Arguments& given) {
  CLI::App* command = add_model_command(
      app, given.model, "run", "Build the generated code and call it on safetensors files");
  add_call_options(*command, given.calls);
  command
      ->add_option("--weights", given.run.weights,
                   "A weights file, for its values in place of the archive's")
      ->type_name("FILE")
      ->check(check_path);
  command->add_option("--output", given.run.outputs, "One call's results")
      ->type_name("FILE")
      ->allow_extra_args(false)
      ->required();
  command->callback([&] {
    if (given.run.outputs.size() != count_calls(given.calls)) {
      throw CLI::ValidationError("give one --output for each --input");
    }
    run_command(given.model, given.calls, given.run);
  });
}

void add_verify(CLI::App& app, Arguments& given) {
  CLI::App* command =
      add_model_command(app, given.model, "verify", "Compare the generated code with libtorch");
  add_call_options(*command, given.calls);
  command->add_option("--tolerance", given.verify.tolerance, "1e-4 for float32, or by --precision")
      ->check(check_amount);
  command->add_option("--layers", given.verify.worst_layers, "With --precision: how many to rank")
      ->capture_default_str()
      ->check(CLI::NonNegativeNumber.description(""));
  command->callback([&] {
    count_calls(given.calls);
    verify_command(given.model, given.calls, given.verify);
  });
}

void add_bench(CLI::App& app, Arguments& given) {
  CLI::App* command = add_model_command(app, given.model, "bench", "Time the generated code");
  add_call_options(*command, given.calls);
  command->add_option("--seconds", given.bench.seconds, "How long to measure")
      ->capture_default_str()
      ->check(check_amount);
  command->add_flag("--profile", given.bench.profiles, "Also time each step");
  command->add_flag("--json", given.bench.as_json, "Print JSON");
  command->callback([&] {
    if (count_calls(given.calls) > 1) throw CLI::ValidationError("give one --input and --method");
    bench_command(given.model, given.calls, given.bench);
  });
}

void add_build(CLI::App& app, Arguments& given) {
  CLI::App* command = add_model_command(app, given.model, "build",
                                        "Build the C interface into a library for this machine");
  command->add_option("--weights-output", given.built_weights, "Where to write the weights file")
      ->type_name("FILE")
      ->required();
  command->callback([&] { build_command(given.model, given.built_weights); });
}

void add_inspect(CLI::App& app, Arguments& given) {
  CLI::App* command = add_model_command(app, given.model, "inspect",
                                        "Show the signature, operators, memory and arithmetic");
  CLI::Option* json = command->add_flag("--json", given.inspect.as_json, "Print JSON");
  command->add_flag("--html", given.inspect.as_html, "Print a web page")->excludes(json);
  command->add_flag("--profile", given.inspect.profiles, "Also run the model, and time each step");
  add_call_options(*command, given.calls);
  command->callback([&] {
    count_calls(given.calls);
    inspect_command(given.model, given.calls, given.inspect);
  });
}

void add_ops(CLI::App& app, Arguments& given) {
  CLI::App* command = app.add_subcommand("ops", "List the operators that need no libtorch");
  command->add_flag("--markdown", given.as_markdown, "Print a page of the manual");
  command->callback([&] { ops_command(given.as_markdown); });
}

/// Unlike fmt::print, it does not throw if nobody is listening.
int fail(int status, std::string_view message) {
  std::fflush(stdout);
  std::fputs(fmt::format("{}{}\n", kPrefix, message).c_str(), stderr);
  return status;
}

/// libtorch appends a backtrace to its messages.
std::string_view first_line(std::string_view text) { return text.substr(0, text.find('\n')); }

void run_command_line(int count, char** words) {
  CLI::App app("Compiles a PyTorch export to self-contained C++.", "ingot");
  app.set_version_flag("--version", fmt::format("ingot {}", kVersion));
  const auto cmake_folder = [] { return (installation_prefix() / "lib/cmake/Ingot").string(); };
  app.add_flag_callback(
      "--cmake-dir", [&] { throw CLI::CallForVersion(cmake_folder(), 0); },
      "Print the folder that find_package needs as Ingot_DIR");
  app.require_subcommand(0, 1);
  Arguments given;
  for (const auto add :
       {add_compile, add_repack, add_run, add_verify, add_bench, add_build, add_inspect, add_ops}) {
    add(app, given);
  }
  try {
    app.parse(count, words);
    if (app.get_subcommands().empty()) throw CLI::RequiredError("a command");
  } catch (const CLI::Success& request) {
    app.exit(request);
  } catch (const std::logic_error& error) {
    refuse_if_inconsistent(given.model, error);
    throw;
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
  }
}

int exit_status(int count, char** words) {
  try {
    run_command_line(count, words);
    return 0;
  } catch (const CLI::ParseError& error) {
    // Some of CLI11's messages name the program already.
    std::string_view message = error.what();
    if (message.starts_with(kPrefix)) message.remove_prefix(kPrefix.size());
    return fail(kBadUsage, fmt::format("{} (see --help)", message));
  } catch (const UserError& error) {
    return fail(kFailure, error.what());
  } catch (const std::system_error& error) {
    return fail(kFailure, error.what());
  } catch (const std::bad_alloc&) {
    return fail(kFailure, "out of memory");
  } catch (const std::exception& error) {
    return fail(kFailure, fmt::format("internal error: {}", first_line(error.what())));
  }
}

}  // namespace
}  // namespace ingot::compiler

int main(int count, char** words) {
  ingot::compiler::handle_signals();
  ingot::compiler::show_progress_on_terminal();
  const ingot::compiler::CompilerContext context;
  // Idle threads of libtorch would otherwise spin beside the model's for a fifth of a second.
  setenv("OMP_WAIT_POLICY", "passive", 0);
  // libtorch's destructors, which unregister every operator, would take longer than most commands.
  std::_Exit(ingot::compiler::exit_status(count, words));
}
