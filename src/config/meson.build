core_sources += files(
        'environment.c',
        'lexer.c',
        'words.c',
)
