// Writes the xclbin of design.h to standard output.
#include <iostream>

#include "tests/doubles/xrt/design.h"

int main() { std::cout << tbuf::xrt_layer::make_xclbin(); }
