/* The folder that holds the apps' sockets and hold files, which only this account can enter. */
#pragma once

#include "base/address.h"

/* A path that nothing has yet, short enough for a socket. The folder is made on first use. */
int private_folder_new_path(const char *suffix, Address *address, Error *error);

/* Removes the folder, which is empty by now. */
void private_folder_remove(void);
