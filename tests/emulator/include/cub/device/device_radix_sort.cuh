#pragma once

#include "emulator/cub.h"
