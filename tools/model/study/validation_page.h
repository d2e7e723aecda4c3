#pragma once

#include <string>

#include "tools/model/calibration/validate.h"

namespace weir::study {

// The model against the measurements, as one HTML page.
std::string as_html(const calibration::Validation& validation);

// The page's first plot, as SVG: each adapter's latency by size, as modeled and as measured.
std::string as_svg(const calibration::Validation& validation);

}  // namespace weir::study
