#include "compiler/cli/model_name.h"

#include <string_view>

namespace ingot::compiler {
namespace {

constexpr std::string_view kKeywords =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t"
    " char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr"
    " constinit continue decltype default delete do double dynamic_cast else enum explicit export"
    " extern false float for friend goto if inline int long mutable namespace new noexcept not"
    " not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires"
    " return short signed sizeof static static_assert static_cast struct switch template this"
    " thread_local throw true try typedef typeid typename typeof union unsigned using virtual void"
    " volatile wchar_t while xor xor_eq ";

/// What the usual headers declare globally, as far as a model might be called so. A namespace may
/// share its name with none of it.
constexpr std::string_view kGlobals =
    " abort abs access acos acosh alarm asin asinh assert at atan atan2 atanh c10 cbrt ceil clock"
    " clone close copysign cos cosh div erf erfc errno exit exp exp2 expm1 floor fma fmax fmin fmod"
    " fork free frexp gamma hypot index ingot j0 j1 jn ldexp lgamma link linux log log10 log1p log2"
    " main nan nextafter open pause pipe poll pow raise rand random read remainder remove rename"
    " round select signal signbit sin sinh sleep sqrt stat std stderr stdin stdout sync system tan"
    " tanh time torch trunc unix wait write y0 y1 yn ";

bool is_taken(const std::string& name) {
  const std::string word = " " + name + " ";
  return kKeywords.find(word) != std::string_view::npos ||
         kGlobals.find(word) != std::string_view::npos;
}

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool is_alphanumeric(char c) { return is_letter(c) || (c >= '0' && c <= '9'); }

/// The runs of letters and digits, joined by single underscores.
std::string join_words(std::string_view text) {
  std::string words;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (!is_alphanumeric(text[i])) continue;
    if (!words.empty() && !is_alphanumeric(text[i - 1])) words += '_';
    words += text[i];
  }
  return words;
}

}  // namespace

bool is_model_name(const std::string& name) {
  return !name.empty() && is_letter(name.front()) && join_words(name) == name && !is_taken(name);
}

std::string default_model_name(const std::filesystem::path& archive) {
  const std::string name = join_words(archive.stem().string());
  if (name.empty()) return "model";
  if (!is_letter(name.front())) return "model_" + name;
  return is_taken(name) ? name + "_model" : name;
}

}  // namespace ingot::compiler
