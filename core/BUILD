# Each folder of core/ is a package of its own. layers.bzl gives their order.
