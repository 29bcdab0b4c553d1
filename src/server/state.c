/* The one server of this process. */
#include "server/state.h"

Server server;
