/* A service's folder in an archive that has been unpacked where nobody else can reach it. */
#pragma once

#include "cli/backup/facts.h"
#include "cli/backup/owners.h"

/* Holds every file against the service's section of the manifest. */
int unpacked_verify(int folder, const Facts *section, Error *error);

/* Finds the owners of the section on this host. What has a name that is unknown here goes to root, and a
 * warning says so. */
int unpacked_find_owners(const char *name, const Facts *section, Owners *owners, Error *error);

/* Gives a data folder to those owners, and takes the set-id bits off its files. */
int unpacked_adopt(int folder, const char *path, const Owners *owners, Error *error);
