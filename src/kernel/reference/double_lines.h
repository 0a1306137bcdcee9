#pragma once

// The operations of kernel/reduction/lines.h and the softmax in float64, as plain loops.

#include "kernel/reduction/lines.h"

namespace requant::kernel::doubles {

void Softmax(const Lines& lines, double temperature, const double* in, double* out);
void LogSoftmax(const Lines& lines, double temperature, const double* in, double* out);
void NormalizeL2(const Lines& lines, double epsilon, const double* in, double* out);
void Standardize(const Lines& lines, double epsilon, const double* in, double* out);
void NormalizeLocally(const Lines& lines, const LocalResponse& response, const double* in,
                      double* out);

}  // namespace requant::kernel::doubles
