"""The built-in C++ rules under the names that rules_cc gives them."""

def cc_binary(**attributes):
    native.cc_binary(**attributes)  # buildifier: disable=native-cc-binary

def cc_library(**attributes):
    native.cc_library(**attributes)  # buildifier: disable=native-cc-library

def cc_test(**attributes):
    native.cc_test(**attributes)  # buildifier: disable=native-cc-test

def cc_import(**attributes):
    native.cc_import(**attributes)  # buildifier: disable=native-cc-import

def cc_toolchain(**attributes):
    native.cc_toolchain(**attributes)  # buildifier: disable=native-cc-toolchain

def cc_toolchain_suite(**attributes):
    native.cc_toolchain_suite(**attributes)  # buildifier: disable=native-cc-toolchain-suite
