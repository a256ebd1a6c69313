"""Headers, and which of a case's names each parameter gets. None of this needs a device."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline import GoldenError
from pipeline.core.params import Params
from pipeline.ops.apis.header import TYPES, Parameter, parse
from pipeline.stages.execute.aclnn.matching import match, parse_call
from pipeline.stages.execute.messages import Job
from tests.stages.execute.goldens import case, output, tensor

X = tensor([1, 2], "int32")
GAPS = st.sampled_from([" ", "\r\n\t", " /* a, b); */ ", ' // 输入 "(x,\n', "\n#if A // (\n", " const "])


@given(st.lists(st.sampled_from(sorted(TYPES)), max_size=30), st.data())
def test_a_header_reads_the_same_however_it_is_laid_out(types, data):
    parameters = tuple(Parameter(f"constant{number}", kind) for number, kind in enumerate(types))
    declared = ", ".join([*map(str, parameters), "uint64_t* size", "aclOpExecutor** executor"])
    words = f"aclnnStatus aclnnFooV2GetWorkspaceSize ( {declared} ) ;".replace("*", " *").split()
    noise = '__attribute__((deprecated("aclnnOldGetWorkspaceSize(a, b); // gone")))\n// aclnnNoGetWorkspaceSize();\n'
    assert parse(noise + "".join(word + data.draw(GAPS) for word in words)) == {"aclnnFooV2": parameters}


def matched(declared, text="aclnnFoo", inputs=("x",), outputs=("y",), params=None, call=None):
    [parameters] = parse(f"int aclnnFooGetWorkspaceSize({declared}, uint64_t* n, aclOpExecutor** e);").values()
    tensors = dict.fromkeys(inputs, X), dict.fromkeys(outputs, output(X))
    job = Job.load(case("foo", *tensors, params=params, call=Params(call)))
    return [argument.value for argument in match("aclnnFoo", parameters, parse_call(text)[1], job)]


def test_names_match_across_spellings_and_optional_ones_may_be_absent():
    declared = (
        "aclTensor* selfRef, aclTensor* blockTableOptional, aclTensor* biasOptional, int keepDim, aclTensor* yOut"
    )
    got = matched(declared, inputs=("self_", "block_table"), params={"keep_dim": 1, "rows": 7})
    assert got == ["self_", "block_table", None, 1, "y"]


def test_a_call_renames_and_gives_constants():
    declared = "aclTensor* self, aclTensor* bias, aclIntArray* lengths, double p, char* mode, bool on, aclTensor* out"
    text = "aclnnFoo(self=x, bias=None, lengths=table, p=eps, mode='TND', on=true)"
    assert matched(declared, text, ("x", "table"), params={"eps": 0.5}) == ["x", None, [1, 2], 0.5, "TND", True, "y"]


def test_a_row_goes_by_position():
    declared = "aclTensor* a, aclScalar* alpha, aclIntArray* dims, int64_t k, aclTensor* b, aclTensor* c"
    call = {"tensors": ["x", None, "y"], "scalars": [["beta", "float16"]]}
    assert matched(declared, params={"beta": 2, "k": 3, "spare": 4}, call=call) == ["x", 2, None, 3, None, "y"]


@pytest.mark.parametrize(
    ("declared", "text", "problem"),
    [
        ("aclTensor* self, aclTensor* out", "aclnnFoo", r"nothing for `aclTensor\* self` is among x, y"),
        ("aclTensor* x, float eps, aclTensor* y", "aclnnFoo", "nothing for `float eps`"),
        ("aclTensor* x, aclTensor* y", "aclnnFoo(z=x)", "there is no parameter z"),
        ("aclTensor* x, aclTensor* y", "aclnnFoo(x=3)", r"nothing for `aclTensor\* x`"),
        ("aclTensor* xsOptional, aclTensor* y", "aclnnFoo", "no parameter takes the input x"),
        ("aclTensor* x, aclTensor* zOptional", "aclnnFoo", "no parameter takes the output y"),
        ("aclTensor* x, void* comm, aclTensor* y", "aclnnFoo", r"`void\* comm` is of a type"),
    ],
)
def test_a_mismatch_says_what_the_header_expects(declared, text, problem):
    with pytest.raises(GoldenError, match=problem) as caught:
        matched(declared, text)
    assert str(caught.value).endswith(f"The header expects aclnnFoo({declared})")


@pytest.mark.parametrize("text", ["", "system", "aclnnX(1)", "aclnnX(a=open('f'))", "aclnnX(**a)", "lib.aclnnX", "a b"])
def test_a_name_from_a_file_is_never_run(text):
    with pytest.raises(GoldenError, match="cannot read the API"):
        parse_call(text)
