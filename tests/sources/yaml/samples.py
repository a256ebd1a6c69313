FFT = "op: fft_c2c, params: {shape: [2, 8]}"


def one_case(*lines, op="fft_c2c", params="{shape: [2, 8]}"):
    """A suite whose case `a` has these further lines, from line 5 on."""
    return "\n    ".join(["cases:\n  - id: a", f"op: {op}", f"params: {params}", *lines]) + "\n"


def matmul(dtype):
    """Arguments of `one_case` for an input `a` of this dtype and of shape [2, 3]."""
    dtypes = f"a_dtype: {dtype}, b_dtype: float16, matmul_dtype: float16, out_dtype: float16"
    return {"op": "cast_matmul", "params": f"{{m: 2, k: 3, n: 4, {dtypes}}}"}
