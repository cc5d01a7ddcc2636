#include "analysis/call_matcher.h"
