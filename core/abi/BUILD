# The label that backends and ops depend on, for the headers in include/tbuf/abi.
alias(
    name = "abi",
    actual = "//include:abi",
    visibility = ["//visibility:public"],
)
