"""What a WORKSPACE calls to build tensorbuf: this one, or one that depends on it."""

load(":offline.bzl", "offline_rule_sets")

def tensorbuf_workspace():
    """Declares the stand-in rule sets, and looks for the optional SDKs."""
    offline_rule_sets()
