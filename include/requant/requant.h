#pragma once

// The whole stable interface. The headers in plugin/ are tied to one version, and are not included.

#include "requant/calibration.h"
#include "requant/checked_data.h"
#include "requant/compare.h"
#include "requant/convert.h"
#include "requant/data.h"
#include "requant/error.h"
#include "requant/inspect.h"
#include "requant/interrupt.h"
#include "requant/model.h"
#include "requant/onnx.h"
#include "requant/ops.h"
#include "requant/option_names.h"
#include "requant/quantize.h"
#include "requant/recipe.h"
#include "requant/report.h"
#include "requant/runtime.h"
#include "requant/session.h"
#include "requant/shards.h"
#include "requant/spelling.h"
#include "requant/tensor.h"
