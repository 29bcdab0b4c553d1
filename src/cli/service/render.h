/* Makes a Rendering of a plan. */
#pragma once

#include "cli/service/rendering.h"

int plan_render(const Plan *plan, Rendering *rendering, Error *error);
