cli_sources += files(
        'package.c',
        'programs.c',
        'refusals.c',
        'site.c',
        'survey.c',
        'walk.c',
)
