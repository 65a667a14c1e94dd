// Other workspaces include the conformance suite by this path.
#pragma once

#include "tools/tbuf/conformance/conformance.h"
