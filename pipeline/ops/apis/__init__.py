"""Operators that a case names by their API in torch, torch_npu or torch_sip."""
