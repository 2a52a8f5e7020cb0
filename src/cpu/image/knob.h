#pragma once
#include <cstdint>
#include <cstdlib>
inline int64_t knob(const char* name, int64_t fallback) { const char* v = std::getenv(name); return v ? std::atol(v) : fallback; }
