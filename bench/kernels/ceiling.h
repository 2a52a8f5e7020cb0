#pragma once

namespace sardonyx::bench {

/// The float32 operations per second of one core that does nothing but multiply-adds, on the instruction set
/// that the engine uses. Each call measures anew, for a few milliseconds, as clock speeds drift.
double measure_fma_ceiling();

}  // namespace sardonyx::bench
