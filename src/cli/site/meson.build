cli_sources += files(
        'package.c',
        'programs.c',
        'refusals.c',
        'scan.c',
        'site.c',
        'walk.c',
)
