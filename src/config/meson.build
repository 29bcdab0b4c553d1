core_sources += files(
        'complete.c',
        'config.c',
        'draft.c',
        'environment-file.c',
        'environment.c',
        'keys.c',
        'lexer.c',
        'lists.c',
        'load.c',
        'scalars.c',
        'sections.c',
        'words.c',
)
