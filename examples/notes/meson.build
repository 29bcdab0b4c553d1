project('notes', 'c', default_options: ['c_std=gnu11'])

# lull comes from pkg-config, or else from a copy in subprojects/lull.
lull = dependency('lull', fallback: 'lull')

executable('notes', 'main.c', 'feed.c', 'store.c',
        dependencies: [lull, dependency('libsystemd'), dependency('sqlite3', version: '>= 3.35')],
        install: true)
