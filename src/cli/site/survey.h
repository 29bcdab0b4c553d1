/* Looks through a site's folder for what its route needs: the rules of its .htaccess files, and its links. */
#pragma once

#include "base/buffer.h"
#include "config/file-rules.h"

/* Starts the comment above each line of `settings`, by which `lull set` tells them from the user's own. */
#define SURVEY_MARK "# Found in the site: "

/* Starts zeroed. */
typedef struct SiteSurvey {
        Buffer settings; /* lines of FileAccess= and LinksInto= */
        FileRules rules; /* the same FileAccess= */
        Buffer guards;   /* lines that name what is not understood, and may be there to keep visitors out */
        Buffer others;   /* and the rest of what is not understood */
} SiteSurvey;

/* Only a PHP site's .htaccess files are read. What cannot be read is noted in `guards`. */
int site_survey(SiteSurvey *survey, const char *root, bool is_php, Error *error);

/* Tells on stderr what was not understood. */
void site_survey_warn(const SiteSurvey *survey);

void site_survey_release(SiteSurvey *survey);
