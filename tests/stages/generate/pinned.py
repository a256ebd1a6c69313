"""Digests of random inputs, which must never change. Run this file to check them with any Python and NumPy."""

import math

from pipeline.ops.inputs import Input, Normal, Uniform
from pipeline.stages.generate.inputs import draw

FILLS = (Normal(), Normal(0.3, 17), Uniform(-1, 1), Uniform(0.1, 100), Uniform(-math.inf, math.inf, (math.inf, 0)))

DIGESTS = {
    "float64": ["8618a0fe", "ff151cf7", "58f37aef", "4178f989", "349c96af"],
    "float32": ["a8e4d3f0", "86115e95", "015946f0", "b1157307", "bbd4ada6"],
    "float16": ["912b921a", "b4414c76", "495c0a3a", "61f0f5b3", "521fd86f"],
    "bfloat16": ["25c8bb7e", "6350235a", "081164a5", "231badec", "4835119f"],
    "float8_e4m3fn": ["dba42c96", "7353d677", "bd88da30", "1f78bca0", "dd86dffc"],
    "float8_e8m0fnu": ["e28f9878", "26e4d7f9", "0c9b7e4e", "28af10c3", "7f3986ce"],
    "float4_e2m1fn": ["c478d434", "8772d74b", "5495371b", "681d1cf6", "5478afd3"],
    "complex64": ["bf0beb86", "59489ef3", "15ea3e8f", "d9df8cde", "51b1628c"],
    "complex32": ["150d7cc0", "683270a0", "13f7ead8", "600796b7", "87f0fd43"],
    "int64": ["faafd474", "66c485ef", "6793a2f2", "6000ae39", "ed9395f1"],
    "uint32": ["5a65f5cc", "7cb78024", "b2275aaa", "7943aca3", "e07fb2c0"],
    "int8": ["58ac85d2", "a62acd88", "d51d251f", "346aed50", "6d635b15"],
    "int4": ["49500fde", "4f4f5bf1", "12556b3f", "0485a9a0", "40ef5d0a"],
    "bool": ["690d56f2", "275ba01e", "1261af4d", "0a235fae", "e7ce263e"],
}


def digests():
    return {
        dtype: [draw(7, "用例 1", "x", Input((3, 30_001), dtype, fill)).data.digest[:8] for fill in FILLS]
        for dtype in DIGESTS
    }


if __name__ == "__main__":
    assert digests() == DIGESTS, digests()
