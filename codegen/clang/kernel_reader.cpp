// The only file that includes Clang's syntax tree, whose headers take long to compile.
#include "codegen/clang/kernel_reader.h"

#include "compiler/ir/error.h"

#ifdef INGOT_WITH_LIBTOOLING
#include <clang/AST/Attr.h>
#include <clang/AST/DeclTemplate.h>
#include <clang/AST/ExprCXX.h>
#include <clang/Tooling/Tooling.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <set>

namespace ingot::compiler {
namespace {

using Kind = KernelType::Kind;
using Context = UserKernelCall::Context;
using clang::QualType;
using llvm::dyn_cast;

constexpr llvm::StringRef kMarker = "ingot kernel ";
/// In a folder that does not exist, so that nothing beside it can hide a user's header.
constexpr const char* kSourceName = "/--kernels/headers.cpp";

std::string place_of(clang::SourceLocation location, const clang::SourceManager& sources) {
  const clang::PresumedLoc place = sources.getPresumedLoc(location);
  if (place.isInvalid() || sources.isWrittenInMainFile(location)) return "--kernels";
  return fmt::format("{}:{}",
                     std::filesystem::path(place.getFilename()).lexically_normal().string(),
                     place.getLine());
}

class ErrorCollector : public clang::DiagnosticConsumer {
 public:
  void HandleDiagnostic(clang::DiagnosticsEngine::Level level,
                        const clang::Diagnostic& diagnostic) override {
    if (level < clang::DiagnosticsEngine::Error) return;
    llvm::SmallString<128> text;
    diagnostic.FormatDiagnostic(text);
    const bool has_place = diagnostic.hasSourceManager() && diagnostic.getLocation().isValid();
    errors.push_back(fmt::format(
        "{}: {}",
        has_place ? place_of(diagnostic.getLocation(), diagnostic.getSourceManager()) : "--kernels",
        std::string(text)));
  }

  std::vector<std::string> errors;
};

/// A class as in "ingot::View" or "std::optional", whatever namespaces for versions lie between.
struct Class {
  std::string name;
  llvm::ArrayRef<clang::TemplateArgument> arguments;
};

std::string short_name(const clang::NamedDecl& declaration) {
  std::string outermost;
  for (const auto* scope = declaration.getDeclContext(); scope; scope = scope->getParent()) {
    if (const auto* space = dyn_cast<clang::NamespaceDecl>(scope)) outermost = space->getName();
  }
  return outermost + "::" + declaration.getNameAsString();
}

Class class_of(QualType type) {
  const clang::Type* plain = type.getCanonicalType().getTypePtr();
  if (const auto* dependent = dyn_cast<clang::TemplateSpecializationType>(plain)) {
    const clang::TemplateDecl* pattern = dependent->getTemplateName().getAsTemplateDecl();
    return pattern ? Class{short_name(*pattern), dependent->template_arguments()} : Class{};
  }
  const clang::CXXRecordDecl* record = plain->getAsCXXRecordDecl();
  if (record == nullptr) return {};
  if (const auto* instance = dyn_cast<clang::ClassTemplateSpecializationDecl>(record)) {
    return {short_name(*record), instance->getTemplateArgs().asArray()};
  }
  return {short_name(*record)};
}

/// Turns parameters' types into ours. An empty result means that a kernel cannot take the type.
class TypeReader {
 public:
  explicit TypeReader(const clang::ASTContext& context) : context_(context) {}

  std::optional<KernelType> read(QualType type) {
    if (KernelType number{Kind::kNumber}; read_dtype(type, number)) return number;
    if (type->isPointerType()) {
      const bool is_text =
          context_.hasSameType(type->getPointeeType(), context_.CharTy.withConst());
      return is_text ? std::optional(KernelType{Kind::kCString}) : std::nullopt;
    }
    const auto [name, arguments] = class_of(type);
    if (name == "ingot::View") return read_tensor(Kind::kView, arguments);
    if (name == "ingot::Output") return read_tensor(Kind::kOutput, arguments);
    if (name == "ingot::DynamicOutput") return read_tensor(Kind::kDynamicOutput, arguments);
    if (name == "ingot::List") return read_container(Kind::kList, arguments);
    if (name == "std::optional") return read_container(Kind::kOptional, arguments);
    if (name == "std::tuple") return read_container(Kind::kTuple, arguments);
    if (name == "std::nullopt_t") return KernelType{Kind::kNone};
    if (name == "std::basic_string_view" && arguments[0].getAsType()->isCharType()) {
      return KernelType{Kind::kStringView};
    }
    return std::nullopt;
  }

  /// The positions of the template parameters that the types have used.
  const std::set<int>& used() const { return used_; }

 private:
  std::optional<DType> dtype_of(QualType type) const {
    if (type->isBooleanType()) return DType::kBool;
    if (type->isSpecificBuiltinType(clang::BuiltinType::Float)) return DType::kFloat32;
    if (type->isSpecificBuiltinType(clang::BuiltinType::Double)) return DType::kFloat64;
    // Only the types of <cstdint> will do: a pointer to `long long` is not one to `long`.
    for (const DType dtype : {DType::kInt8, DType::kInt16, DType::kInt32, DType::kInt64,
                              DType::kUInt8, DType::kUInt16, DType::kUInt32, DType::kUInt64}) {
      const QualType exact =
          context_.getIntTypeForBitwidth(8 * size_of(dtype), !is_unsigned(dtype));
      if (context_.hasSameUnqualifiedType(type, exact)) return dtype;
    }
    const auto [name, arguments] = class_of(type);
    if (name == "ingot::Half") return DType::kFloat16;
    if (name == "ingot::BFloat16") return DType::kBFloat16;
    if (name != "ingot::Complex") return std::nullopt;
    const std::optional<DType> part = dtype_of(arguments[0].getAsType());
    if (part == DType::kFloat32) return DType::kComplex64;
    return part == DType::kFloat64 ? std::optional(DType::kComplex128) : std::nullopt;
  }

  bool read_dtype(QualType type, KernelType& result) {
    if (const auto* parameter = type->getAs<clang::TemplateTypeParmType>()) {
      used_.insert(result.dtype_parameter = static_cast<int>(parameter->getIndex()));
      return true;
    }
    const std::optional<DType> dtype = dtype_of(type);
    if (dtype) result.dtype = *dtype;
    return dtype.has_value();
  }

  /// Adds a constant, a template parameter, or one of those plus or minus a constant.
  bool add_rank(const clang::Expr* rank, KernelType& result) {
    rank = rank->IgnoreParenImpCasts();
    const auto constant_of = [this](const clang::Expr* value) {
      return value->isValueDependent() ? std::nullopt : value->getIntegerConstantExpr(context_);
    };
    if (const auto value = constant_of(rank)) {
      result.rank += static_cast<int>(value->getExtValue());
      return true;
    }
    if (const auto* sum = dyn_cast<clang::BinaryOperator>(rank); sum && sum->isAdditiveOp()) {
      const auto term = constant_of(sum->getRHS());
      if (!term) return false;
      result.rank +=
          static_cast<int>(term->getExtValue()) * (sum->getOpcode() == clang::BO_Add ? 1 : -1);
      return add_rank(sum->getLHS(), result);
    }
    const auto* name = dyn_cast<clang::DeclRefExpr>(rank);
    const auto* parameter =
        name ? dyn_cast<clang::NonTypeTemplateParmDecl>(name->getDecl()) : nullptr;
    if (parameter) used_.insert(result.rank_parameter = static_cast<int>(parameter->getIndex()));
    return parameter != nullptr;
  }

  std::optional<KernelType> read_tensor(Kind kind,
                                        llvm::ArrayRef<clang::TemplateArgument> arguments) {
    const QualType element = arguments[0].getAsType();
    if (kind != Kind::kView && element.isConstQualified()) return std::nullopt;
    KernelType tensor{kind == Kind::kView && !element.isConstQualified() ? Kind::kMutableView
                                                                         : kind};
    if (!read_dtype(element, tensor)) return std::nullopt;
    if (arguments[1].getKind() == clang::TemplateArgument::Integral) {
      tensor.rank = static_cast<int>(arguments[1].getAsIntegral().getExtValue());
    } else if (!add_rank(arguments[1].getAsExpr(), tensor)) {
      return std::nullopt;
    }
    return tensor;
  }

  std::optional<KernelType> read_container(Kind kind,
                                           llvm::ArrayRef<clang::TemplateArgument> arguments) {
    if (arguments.size() == 1 && arguments[0].getKind() == clang::TemplateArgument::Pack) {
      arguments = arguments[0].getPackAsArray();
    }
    KernelType container{kind};
    for (const clang::TemplateArgument& argument : arguments) {
      const std::optional<KernelType> item = read(argument.getAsType());
      if (!item) return std::nullopt;
      if (item->is_result() && (kind != Kind::kList || !item->is_tensor())) return std::nullopt;
      container.items.push_back(*item);
    }
    return container;
  }

  const clang::ASTContext& context_;
  std::set<int> used_;
};

/// What stands in the braces or parentheses of an initializer; nothing for any other expression.
std::optional<std::vector<const clang::Expr*>> parts_of(const clang::Expr* value) {
  if (!llvm::isa<clang::InitListExpr, clang::CXXConstructExpr, clang::CXXUnresolvedConstructExpr,
                 clang::ExplicitCastExpr, clang::CXXStdInitializerListExpr,
                 clang::CXXScalarValueInitExpr>(value)) {
    return std::nullopt;
  }
  std::vector<const clang::Expr*> parts;
  for (const clang::Stmt* child : value->children())
    parts.push_back(llvm::cast<clang::Expr>(child));
  return parts;
}

/// Evaluates default arguments, since C++ cannot omit one from the middle of a call.
class DefaultReader {
 public:
  explicit DefaultReader(const clang::ASTContext& context) : context_(context) {}

  std::optional<Argument> read(const clang::Expr* value, const KernelType& type) const {
    if (const Expr number = type.kind == Kind::kNumber ? number_of(value) : Expr()) return number;
    value = value->IgnoreImplicit()->IgnoreParens();
    const std::string name = class_of(value->getType()).name;
    if (name == "std::nullopt_t") return Argument();
    const auto parts = parts_of(value);
    const bool is_empty = parts && parts->empty();
    if (type.kind == Kind::kOptional && name != "std::optional") {
      const bool is_braces = is_empty && llvm::isa<clang::InitListExpr>(value);
      return is_braces ? Argument() : read(value, type.items[0]);
    }
    if (is_empty) return empty_value(type);
    if (const auto* text = dyn_cast<clang::StringLiteral>(value)) return text->getBytes().str();
    if (const auto* reference = dyn_cast<clang::DeclRefExpr>(value)) {
      const auto* variable = dyn_cast<clang::VarDecl>(reference->getDecl());
      if (!variable || !variable->isConstexpr() || !variable->hasInit()) return std::nullopt;
      return read(variable->getInit(), type);
    }
    if (type.kind == Kind::kList && llvm::isa<clang::InitListExpr>(value)) {
      return read_numbers(*parts, type.items[0]);
    }
    return parts && parts->size() == 1 ? read(parts->front(), type) : std::nullopt;
  }

 private:
  Expr number_of(const clang::Expr* value) const {
    clang::Expr::EvalResult result;
    if (value->isValueDependent() || !value->EvaluateAsRValue(result, context_)) return {};
    if (result.HasSideEffects) return {};
    if (result.Val.isFloat()) {
      return constant(DType::kFloat64, result.Val.getFloat().convertToDouble());
    }
    if (!result.Val.isInt() || !result.Val.getInt().isRepresentableByInt64()) return {};
    const std::int64_t number = result.Val.getInt().getExtValue();
    return value->getType()->isBooleanType() ? boolean(number != 0) : integer(number);
  }

  static std::optional<Argument> empty_value(const KernelType& type) {
    if (type.kind == Kind::kOptional) return Argument();
    if (type.kind == Kind::kNumber) return boolean(false);
    if (type.kind == Kind::kList) return std::vector<Expr>();
    if (type.kind == Kind::kStringView) return std::string();
    return std::nullopt;
  }

  std::optional<Argument> read_numbers(const std::vector<const clang::Expr*>& items,
                                       const KernelType& type) const {
    std::vector<Expr> numbers;
    for (const clang::Expr* item : items) {
      const std::optional<Argument> number = read(item, type);
      if (!number || !std::holds_alternative<Expr>(*number)) return std::nullopt;
      numbers.push_back(std::get<Expr>(*number));
    }
    return numbers;
  }

  const clang::ASTContext& context_;
};

Context context_of(QualType first) {
  const std::string pointee =
      class_of(first->getPointeeType().isNull() ? first : first->getPointeeType()).name;
  if (first->isPointerType() && pointee == "::CUstream_st") return Context::kStream;
  if (first->isLValueReferenceType() && pointee == "ingot::Context") return Context::kThreads;
  return Context::kNone;
}

class KernelFinder {
 public:
  KernelFinder(const clang::ASTContext& context, std::vector<std::string>& errors)
      : context_(context), errors_(errors) {}

  std::vector<KernelDeclaration> find() && {
    search(*context_.getTranslationUnitDecl());
    return std::move(kernels_);
  }

 private:
  std::string place(const clang::Decl& declaration) const {
    return place_of(declaration.getLocation(), context_.getSourceManager());
  }

  void report(const clang::Decl& declaration, std::string_view problem) {
    errors_.push_back(fmt::format("{}: {}", place(declaration), problem));
  }

  void search(const clang::DeclContext& scope) {
    for (const clang::Decl* declaration : scope.decls()) {
      if (const auto* pattern = dyn_cast<clang::FunctionTemplateDecl>(declaration)) {
        declaration = pattern->getTemplatedDecl();
      }
      for (const auto* marker : declaration->specific_attrs<clang::AnnotateAttr>()) {
        llvm::StringRef name = marker->getAnnotation();
        if (!marker->isInherited() && name.consume_front(kMarker)) add(*declaration, name.str());
      }
      if (llvm::isa<clang::NamespaceDecl, clang::LinkageSpecDecl, clang::CXXRecordDecl>(
              declaration)) {
        search(*llvm::cast<clang::DeclContext>(declaration));
      }
    }
  }

  void add(const clang::Decl& declaration, std::string op) {
    const clang::FunctionDecl* function = declaration.getAsFunction();
    if (function == nullptr || function->isCXXInstanceMember() || function->isVariadic()) {
      return report(declaration, "a kernel must be a free or static function, without `...`");
    }
    // A call of the template reaches its specializations.
    if (function->isFunctionTemplateSpecialization()) return;
    if (const std::size_t colons = op.find("::"); colons != std::string::npos) {
      op.replace(colons, 2, ".");
    }
    if (!seen_.emplace(function->getCanonicalDecl(), op).second) return;
    KernelDeclaration kernel{op, qualified_name(*function), place(*function)};
    const QualType returned = function->getReturnType();
    kernel.returns_error = class_of(returned).name == "ingot::Error";
    if (!kernel.returns_error && !returned->isVoidType()) {
      report(
          *function,
          "a kernel returns void or ingot::Error; a result is a parameter of type ingot::Output");
    }
    read_parameters(*function, kernel);
    kernels_.push_back(std::move(kernel));
  }

  std::string qualified_name(const clang::FunctionDecl& function) const {
    clang::PrintingPolicy policy = context_.getPrintingPolicy();
    policy.SuppressUnwrittenScope = true;
    std::string name = "::";
    llvm::raw_string_ostream stream(name);
    function.printQualifiedName(stream, policy);
    return name;
  }

  void read_parameters(const clang::FunctionDecl& function, KernelDeclaration& kernel) {
    llvm::ArrayRef<clang::ParmVarDecl*> parameters = function.parameters();
    if (!parameters.empty()) kernel.context = context_of(parameters[0]->getType());
    if (kernel.context != Context::kNone) parameters = parameters.drop_front();
    TypeReader types(context_);
    for (const clang::ParmVarDecl* parameter : parameters)
      read_parameter(*parameter, types, kernel);
    // A parameter that was refused may be the one that uses a template's.
    const clang::FunctionTemplateDecl* pattern = function.getDescribedFunctionTemplate();
    if (pattern && kernel.parameters.size() == parameters.size()) {
      read_template(*pattern->getTemplateParameters(), types.used(), kernel);
    }
  }

  void read_parameter(const clang::ParmVarDecl& parameter, TypeReader& types,
                      KernelDeclaration& kernel) {
    const QualType declared = parameter.getType(), plain = declared.getNonReferenceType();
    const std::string name = parameter.getNameAsString();
    if (declared->isReferenceType() && !plain.isConstQualified()) {
      return report(parameter, fmt::format("take '{}' by value or by const reference", name));
    }
    const std::optional<KernelType> type = types.read(plain);
    if (!type) {
      return report(
          parameter,
          fmt::format("'{}' is a {}, which a kernel cannot take; use ingot::View, "
                      "ingot::Output, ingot::List, std::optional, std::string_view, bool, "
                      "float, double or an integer of <cstdint>",
                      name, declared.getAsString(context_.getPrintingPolicy())));
    }
    KernelParameter& result =
        kernel.parameters.emplace_back(KernelParameter{name, place(parameter), *type});
    result.has_default = parameter.hasDefaultArg();
    if (result.has_default) {
      result.default_value = DefaultReader(context_).read(parameter.getDefaultArg(), *type);
    }
  }

  void read_template(const clang::TemplateParameterList& parameters, const std::set<int>& used,
                     KernelDeclaration& kernel) {
    const int needed = std::max<int>(used.empty() ? 0 : *used.rbegin() + 1,
                                     static_cast<int>(parameters.getMinRequiredArguments()));
    for (int position = 0; position < needed; ++position) {
      const clang::NamedDecl& parameter = *parameters.getParam(position);
      kernel.template_parameters.push_back(parameter.getNameAsString());
      if (used.contains(position)) continue;
      report(parameter, fmt::format("the template parameter '{}' is no parameter's type or rank; "
                                    "put it last, with a default",
                                    parameter.getNameAsString()));
    }
  }

  const clang::ASTContext& context_;
  std::vector<std::string>& errors_;
  std::set<std::pair<const clang::Decl*, std::string>> seen_;
  std::vector<KernelDeclaration> kernels_;
};

}  // namespace

bool can_read_kernels() { return true; }

std::vector<KernelDeclaration> read_kernels(const std::string& source,
                                            std::vector<std::string> flags) {
  flags.insert(flags.end(), {"-DINGOT_READING_KERNELS", "-w", "-fno-caret-diagnostics"});
  ErrorCollector collector;
  const std::unique_ptr<clang::ASTUnit> unit = clang::tooling::buildASTFromCodeWithArgs(
      source, flags, kSourceName, "ingot", std::make_shared<clang::PCHContainerOperations>(),
      clang::tooling::getClangStripDependencyFileAdjuster(), {}, &collector);
  std::vector<std::string>& errors = collector.errors;
  std::vector<KernelDeclaration> kernels;
  if (unit && errors.empty()) kernels = KernelFinder(unit->getASTContext(), errors).find();
  if (unit && errors.empty()) return kernels;
  throw UserError(fmt::format("cannot read the kernels:\n  {}", fmt::join(errors, "\n  ")));
}

}  // namespace ingot::compiler

#else

namespace ingot::compiler {

bool can_read_kernels() { return false; }

std::vector<KernelDeclaration> read_kernels(const std::string& /*source*/,
                                            std::vector<std::string> /*flags*/) {
  internal_error("there is no libTooling");
}

}  // namespace ingot::compiler

#endif
