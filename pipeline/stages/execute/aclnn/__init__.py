"""Call an aclnn operator from its header alone. Only `call` imports torch."""
