// A customer's operator library, with kernels whose C++ signatures differ from ATen's conventions.
#include <ATen/core/Tensor.h>
#include <torch/library.h>

#include <optional>
#include <string>
#include <vector>

namespace {

at::Tensor blend(std::vector<at::Tensor> parts, std::vector<double> weights,
                 std::optional<at::Tensor> bias, std::string mode, std::int64_t repeats) {
  at::Tensor sum = parts[0].mul(weights[0]);
  for (std::size_t k = 1; k < parts.size(); ++k) sum.add_(parts[k], weights[k]);
  if (bias) sum.add_(*bias);
  return (mode == "negated" ? sum.neg() : sum).mul(repeats);
}

/// The elements above and below zero.
std::vector<at::Tensor> partition(const at::Tensor& x) {
  TORCH_CHECK(!x.isnan().any().item<bool>(), "NaN has no side.\nA second line");
  return {x.masked_select(x.gt(0)), x.masked_select(x.lt(0))};
}

/// How many more elements lie above zero than below.
c10::SymInt balance(const at::Tensor& x) { return x.sign().sum().item<std::int64_t>(); }

void accumulate(at::Tensor& total, const at::Tensor& x, double scale) { total.add_(x, scale); }

}  // namespace

TORCH_LIBRARY(customer, library) {
  library.def(
      "blend(Tensor[] parts, float[] weights, Tensor? bias, str mode, SymInt repeats) -> Tensor");
  library.def("partition.signs(Tensor x) -> Tensor[]");
  library.def("balance(Tensor x) -> SymInt");
  library.def("accumulate(Tensor(a!) total, Tensor x, float scale=1.0) -> ()");
}

TORCH_LIBRARY_IMPL(customer, CPU, library) {
  library.impl("blend", blend);
  library.impl("partition.signs", partition);
  library.impl("balance", balance);
  library.impl("accumulate", accumulate);
}
