"""The kinds of statement. Each takes a Draft and gives a line that eager may yet refuse."""

import math

import torch

TYPES = "float32 float32 float64 float16 int64 int32 int8 uint8 bool".split()  # noqa: SIM905


def dim_of(draft, x):
    return draft.rng.randrange(-x.rank, x.rank)


def cut(draft, x):
    """A basic index."""
    choices = [":"] * 5 + ["1:", ":-1", "::2", "1::2", "1:-1", "-3:", ":2", "0", "-1", "1:1"]
    return ", ".join(draft.rng.choice(choices) for _ in range(draft.rng.randint(1, x.rank)))


def sliced(draft, x):
    return f"{x}[{cut(draft, x)}]"


def permuted(draft, x):
    return f"{x}.permute({draft.rng.sample(range(x.rank), x.rank)})"


def reshaped(draft, x):
    fixed = math.prod(size for size in x.shape if size is not None)
    first = draft.rng.choice([d for d in range(1, fixed + 1) if fixed % d == 0])
    second = draft.rng.choice([d for d in range(1, fixed // first + 1) if fixed // first % d == 0])
    sizes = draft.rng.sample([first, second, -1], 3)
    return draft.rng.choice([f"{x}.reshape({sizes})", f"{x}.flatten({dim_of(draft, x)})"])


def other_view(draft, x):
    dim, other = dim_of(draft, x), dim_of(draft, x)
    return draft.rng.choice(
        [
            f"{x}.unsqueeze({dim})",
            f"{x}.unsqueeze(0).expand(3, *{x}.shape)",
            f"{x}.diagonal({draft.rng.randint(-1, 1)}, {dim}, {other})",
            f"{x}.unfold({dim}, 2, {draft.rng.randint(1, 3)})",
            f"{x}.chunk(2, {dim})[-1]",
            f"{x}.clone()",
        ]
    )


def view_or_copy(draft, x):
    """Only a write shows which of the two it is."""
    source = draft.rng.choice([str(x), sliced(draft, x), permuted(draft, x)])
    methods = "contiguous()", "flatten()", "float()", "to(memory_format=torch.channels_last)"
    return f"{source}.{draft.rng.choice(methods)}"


def regrouped(draft, x):
    """Its indices carry from one of the old dimensions into the next."""
    start, size = draft.rng.randint(0, 2), draft.rng.randint(2, 4)
    source = draft.rng.choice([f"{x}.mT", f"{x}.flip(0)"])
    return f"{source}.flatten()[{start}:].unfold(0, {size}, {size})"


def moved(draft, x):
    dim = dim_of(draft, x)
    return draft.rng.choice(
        [
            f"{x}.flip({dim})",
            f"{x}.roll({draft.rng.randint(-3, 3)}, {dim})",
            f"{x}.repeat_interleave(2, {dim})",
            f"{x}.tile(2, 1)",
            f"{x}.tril({draft.rng.randint(-1, 1)})",
            f"F.pad({x}, ({draft.rng.randint(-1, 2)}, 2), value=1)",
            f"F.pad({x}, (1, 1), {draft.rng.choice(['reflect', 'replicate', 'circular'])!r})",
            f"torch.cat([{x}, {draft.alike(x)}, {x}], {dim})",
            f"torch.stack([{x}, {draft.alike(x)}], {dim})",
        ]
    )


def arithmetic(draft, x):
    y = draft.broadcastable(x)
    return draft.rng.choice(
        [
            *(f"{x} {sign} {y}" for sign in ("+", "-", "*", "<", "==", "&")),
            f"torch.maximum({x}, {y})",
            f"torch.where({x} > 0, {y}, {x})",
            f"{x}.masked_fill({y} > 1, 3)",
            f"{x} * 3 % 7",
            f"({x} + 2) // 3",
            f"{x}.relu() - {x}.sign()",
            f"{x} + {x}.shape[{dim_of(draft, x)}]",
        ]
    )


def positional(draft, x):
    """Arithmetic on positions, which the compiler does symbolically if their number is dynamic."""
    dim = x.shape.index(None) if None in x.shape else draft.rng.randrange(x.rank)
    formula = f"torch.arange({x}.shape[{dim}])"
    for _ in range(draft.rng.randint(2, 4)):
        sign = draft.rng.choice(["%", "%", "//", "*", "+", "-"])
        formula = f"({formula} {sign} {draft.rng.choice([2, 3, 4, 6, 7])})"
    column = f"{formula}.view({[-1] + [1] * (x.rank - 1 - dim)})"
    return draft.rng.choice([f"{x} + {column}", f"torch.where({column} < 2, {x}, 0)"])


def converted(draft, x):
    dtype = draft.rng.choice(TYPES)
    # A float that does not fit an integer type has no defined conversion.
    return f"{x}.clamp(0, 99).to(torch.{dtype})" if "int8" in dtype else f"{x}.to(torch.{dtype})"


def reduced(draft, x):
    dim, keeps = dim_of(draft, x), draft.rng.random() < 0.6
    dims = draft.rng.sample(range(x.rank), draft.rng.randint(1, min(x.rank, 2)))
    return draft.rng.choice(
        [
            *(f"{x}.{name}({dims}, {keeps})" for name in ("sum", "sum", "amax", "amin", "any")),
            f"{x} - {x}.amax({dims}, True)",
            f"{x}.argmax({dim}, {keeps})",
            f"{x}.cumsum({dim})",
            f"{x}.cummax({dim})[0]",
            f"{x}.sort(dim={dim}, stable=True)[{draft.rng.randint(0, 1)}]",
            f"{x}.topk(2, {dim})[0]",
        ]
    )


def indexed(draft, x):
    dim, y = dim_of(draft, x), draft.alike(x)
    index = f"{y}.long() % {x}.shape[{dim}]"
    return draft.rng.choice(
        [
            f"{x}.gather({dim}, {index})",
            f"{x}.scatter_add({dim}, {index}, {x})",
            f"{x}.index_select({dim}, ({index}).flatten()[:3])",
            f"{x}[..., torch.tensor([-1, 0, 0])]",
            f"{x} + {x}[{y} > 0].sum()",
        ]
    )


def product(draft, x):
    outputs = draft.rng.choice([1, 5, 16, 20, 49])
    return draft.rng.choice(
        [
            f"F.linear({x}.float(), weight({outputs}, {x.shape[-1]}), weight({outputs}))",
            f"{x} @ {draft.alike(x)}.mT",
            f"{x}.mT @ {x}",
        ]
    )


def windowed(draft, x):
    rng, count = draft.rng, x.rank - 2
    if count not in (1, 2, 3):
        raise ValueError("it needs a batch, channels and up to three more dimensions")
    channels, stride = x.shape[1], rng.choice([1, 1, 2])
    groups = rng.choice([1, 1, 2, channels])
    kernel = ", ".join(str(rng.randint(1, 3)) for _ in range(count))
    outputs = rng.choice([groups, 3 * groups, 18])
    filters = f"weight({outputs}, {channels // groups}, {kernel})"
    settings = f"{stride}, {rng.randint(0, 2)}, {rng.choice([1, 1, 2])}, {groups}"
    return rng.choice(
        [
            *[f"F.conv{count}d({x}.float(), {filters}, weight({outputs}), {settings})"] * 4,
            f"F.conv_transpose{count}d({x}.float(), weight({channels}, 3, {kernel}), None, 2)",
            f"F.max_pool{count}d({x}, 3, {stride}, 1, ceil_mode={rng.random() < 0.5})",
            f"F.interpolate({x}, scale_factor=2.0)",
        ]
    )


def control_flow(draft, x):
    y, dense = draft.alike(x), "memory_format=torch.contiguous_format"
    operands = f"{x}.clone({dense}), {y}.to({x}.dtype, copy=True, {dense})"
    return draft.rng.choice(
        [
            f"torch.cond({y}.sum() > 0, lambda a, b: a * b, lambda a, b: a + b.flip(0), "
            f"({operands}))",
            f"torch.while_loop(lambda i, a, b: i < 3, lambda i, a, b: (i + 1, b.flip(0), a + b), "
            f"(torch.tensor(0), {operands}))[2]",
        ]
    )


def write(draft, x):
    target = draft.rng.choice([str(x), sliced(draft, x)])
    whole, destination = draft.alike(x), draft.evaluate(target)
    if 0 in destination.stride() or draft.overlaps_itself(destination):
        raise ValueError("the order of the writes would matter")
    source = target.replace(str(x), str(whole)) + draft.rng.choice(["", ".flip(-1)"])
    if torch._C._is_alias_of(draft.evaluate(source), destination):
        source += ".clone()"
    method = draft.rng.choice([f"copy_({source})", f"add_({source})", "mul_(-1)", "fill_(2)"])
    return draft.rng.choice(
        [
            *[f"{target}.{method}"] * 4,
            f"{target}.clamp_(-1, 2)",
            f"{target}[{source} > 0] = 1",
            f"{target}[torch.tensor([0])] = 3",
        ]
    )


def inexact(draft, x):
    """Only for an output, since a later comparison could magnify its rounding."""
    return draft.rng.choice(
        [
            f"{x}.float().softmax({dim_of(draft, x)})",
            f"{x}.float().mean({dim_of(draft, x)}) + 0.25",
            f"F.layer_norm({x}.float(), {x}.shape[-1:], eps=0.1) + 1",
            f"F.gelu({x}.float() / 3) + {x}.float().tanh() + 2",
        ]
    )


def with_outlier(draft, x):
    """Only for an output. The image has enough channels and pixels for Winograd's algorithm."""
    rng = draft.rng
    channels, side = rng.choice([16, 24, 32]), rng.choice([9, 16, 23])
    image = f"({x}.float().sum() % 5 + weight(1, {channels}, {side}, 24))"
    function = rng.choice(
        [
            *[f"F.conv2d(t, weight(32, {channels}, 3, 3), padding={rng.randint(0, 2)})"] * 4,
            f"F.conv2d(t, weight({channels}, 1, 3, 3), groups={channels})",
            "F.linear(t, weight(20, 24))",
            "F.avg_pool2d(t, 3, 1)",
            "F.interpolate(t, scale_factor=2.0, mode='bilinear')",
            "F.layer_norm(t, (24,))",
            f"t.{rng.choice(['cumsum', 'softmax', 'std'])}({rng.randint(1, 3)})",
        ]
    )
    outlier = rng.choice(["1e6", "-1e8", "3e38", "'inf'", "'-inf'", "'nan'"])
    return f"beside_outlier(lambda t: {function}, {image}, {rng.randrange(10**6)}, {outlier})"


def checked_read(draft, x):
    """It fails if `at` is out of range."""
    dim = dim_of(draft, x)
    return draft.rng.choice([f"{x}.index_select({dim}, at)", f"{x}[..., at]", f"{x}[at]"])


def checked_write(draft, x):
    """It fails if `to` is out of range, perhaps after it has written at a good position."""
    if draft.overlaps_itself(draft.evaluate(str(x))):
        raise ValueError("the order of the writes would matter")
    dim = dim_of(draft, x)
    row = f"{draft.alike(x)}.narrow({dim}, 0, 1).to({x}.dtype, copy=True)"
    return draft.rng.choice(
        [
            f"{x}.index_copy_({dim}, to, {row})",
            f"{x}.index_add_({dim}, to, {row})",
            f"{x}.index_fill_({dim}, torch.cat([to * 0, to]), 2)",
            f"{x}[to] = 1",
            f"{x}[..., to] += 1",
        ]
    )


# Each with its weight. Exporting control flow takes as long as dozens of other statements.
EXPRESSIONS = {
    sliced: 20,
    permuted: 20,
    reshaped: 20,
    other_view: 20,
    view_or_copy: 15,
    regrouped: 6,
    moved: 25,
    arithmetic: 40,
    positional: 10,
    converted: 10,
    reduced: 20,
    indexed: 12,
    product: 20,
    windowed: 40,
    control_flow: 0.5,
}
