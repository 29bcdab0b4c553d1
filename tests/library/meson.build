# The programs that tests/blackbox/library runs. They see the library only as its users do.
lull_for_programs = dependency('lull')
loop_for_programs = dependency('libsystemd')
examples = '../../examples'

executable('probe', 'probe.c', 'probe-later.c', 'probe-now.c',
        dependencies: [lull_for_programs, loop_for_programs, dependency('threads')])
executable('hello', examples / 'hello.c', dependencies: lull_for_programs)

sqlite = dependency('sqlite3', version: '>= 3.35', required: false)
if sqlite.found()
        executable('notes', examples / 'notes/main.c', examples / 'notes/feed.c', examples / 'notes/store.c',
                dependencies: [lull_for_programs, loop_for_programs, sqlite])
endif
